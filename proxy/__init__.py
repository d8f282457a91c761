"""The source cluster's daemon: it offers pods to targets, and mirrors their delegates."""
