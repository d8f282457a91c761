"""The parts of Kubernetes that Berth reads, and the client that reaches them."""
