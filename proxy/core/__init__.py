"""The proxy's deciding code. It does no I/O, and takes time and API replies as inputs."""
