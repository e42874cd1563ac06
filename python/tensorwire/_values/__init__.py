"""The tensors that are no plain handle: variables, packed values and traced values."""
