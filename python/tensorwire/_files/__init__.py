"""Tensors in files: this process's (`save`, `load`) and a worker's (`read`, `write`)."""
