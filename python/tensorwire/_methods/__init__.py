"""Adds to `Tensor` the methods that are other spellings of the functions of the layers below."""

from .._core.tensor import Tensor
from .._views.attributes import set_shape
from .conversions import ConversionMethods
from .operators import ArrayMethods
from .shortcuts import add_shortcuts


class Methods(ArrayMethods, ConversionMethods):
    """All of them. To a type checker, `Tensor` derives from this."""

    __slots__ = ()


for _part in Methods.__mro__[:-1]:
    for _name, _member in vars(_part).items():
        if _name not in vars(Tensor) and (callable(_member) or isinstance(_member, property)):
            setattr(Tensor, _name, _member)
Tensor.shape = vars(Tensor)["shape"].setter(set_shape)  # type: ignore[method-assign]
add_shortcuts()
