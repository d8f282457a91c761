"""The command line: the sandbox, the demo and the benchmark."""
