"""Optimizers, with PyTorch's options and numbers, that update variables in place."""

from ._optimizers import SGD, AdamW

__all__ = ["SGD", "AdamW"]
