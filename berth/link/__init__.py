"""The gRPC link between a proxy and a candidate. `protos/` holds the contract."""
