"""Refuses a Python that the extension module would crash. It is imported before that is."""

import sys

if "t" in getattr(sys, "abiflags", ""):
    raise ImportError(
        "Tensorwire does not run on free-threaded Python, which lacks the stable ABI: "
        "use the ordinary build of Python 3.11 or later"
    )
