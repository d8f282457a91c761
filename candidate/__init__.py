"""The target cluster's daemon: it reserves real nodes and keeps the delegates."""
