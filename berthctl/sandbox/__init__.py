"""Real control planes and real Berth daemons on loopback, with simulated kubelets."""
