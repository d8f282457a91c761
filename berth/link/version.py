"""Raised with each change to `protos/` that a peer must understand."""

PROTOCOL_VERSION = 1
