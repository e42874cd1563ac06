"""Tensors in files: this process's (`save`, `load`) and a worker's (`read`, `write`)."""

from .client import load, save
from .worker import read, write

__all__ = ["load", "read", "save", "write"]
