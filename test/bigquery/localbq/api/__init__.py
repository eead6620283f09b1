"""The REST, gRPC and control interfaces."""
