"""The array API standard, a module for each chapter."""
