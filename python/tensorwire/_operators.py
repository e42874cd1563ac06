"""The operators and NumPy-style methods of a tensor."""


class ArrayMethods:
    """What a tensor does by calling the namespace's functions."""

    __slots__ = ()
