"""NumPy's functions that give text. They would name our class, and fetch element by element."""

import numpy as np

from .table import implement_all

implement_all(
    {
        np.array_repr: lambda arr, **options: np.array_repr(np.asarray(arr), **options),
        np.array_str: lambda a, **options: np.array_str(np.asarray(a), **options),
    }
)
