"""The gradient rules, in a module for each op family. Importing this registers them."""

from . import conv, elementwise, fft, indexing, layout, linalg, marks, nn, reductions  # noqa: F401
