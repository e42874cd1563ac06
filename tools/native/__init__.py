"""Builds the package's native parts, for both `make build` and the wheel.

Only the standard library is used, so any Python that Tensorwire supports can run it.
"""
