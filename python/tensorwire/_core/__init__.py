"""Tensors, devices and scopes, and the dispatch of an op to the Go core."""
