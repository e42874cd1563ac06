"""The cases of `benchmarks.gpu`, and a module for each side that runs them."""
