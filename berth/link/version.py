"""Raised with each change to `protos/` that a peer must understand."""

PROTOCOL_VERSION = 1
# That of a Hello with a share, which a candidate must not take for one of the whole source.
SHARED_VERSION = 2
