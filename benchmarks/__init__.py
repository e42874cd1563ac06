"""Benchmarks. Each module has a `main`, and `python -m benchmarks` runs them."""
