"""The gradient rules, in a module for each op family. Importing this registers them."""

from . import elementwise, fft, indexing, layout, linalg, marks, nn, reductions  # noqa: F401
