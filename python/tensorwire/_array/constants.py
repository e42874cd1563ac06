"""The standard's constants."""

from math import e, inf, nan, pi

__all__ = ["__array_api_version__", "e", "inf", "nan", "newaxis", "pi"]

__array_api_version__ = "2025.12"
newaxis = None
