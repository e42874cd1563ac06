"""Traced functions and control flow."""
