"""Tensorwire's pytest plugin. It is a package apart, so that loading it starts no Go runtime."""
