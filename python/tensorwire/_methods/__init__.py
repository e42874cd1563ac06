"""Adds to `Tensor` the methods that are other spellings of the functions of the layers below."""

from .._core.mesh import Mesh
from .._core.tensor import Tensor
from .._ufuncs.outputs import guarding_out
from .._values.variable import Variable
from .._views import View
from .._views.attributes import set_shape
from .classes import add_classes
from .conversions import ConversionMethods, MeshMethods
from .operators import ArrayMethods
from .shortcuts import add_shortcuts
from .windows import add_reductions
from .xarray import add_attributes


class Methods(ArrayMethods, ConversionMethods):
    """All of them. To a type checker, `Tensor` derives from this."""

    __slots__ = ()


for _part in Methods.__mro__[:-1]:
    for _name, _member in vars(_part).items():
        if _name not in vars(Tensor) and (callable(_member) or isinstance(_member, property)):
            setattr(Tensor, _name, _member)
# Plain tensors are spared this, since their reductions read no variable.
for _name in "all any argmax argmin cumprod cumsum max mean min prod std sum var".split():  # noqa: SIM905
    for _kind in Variable, View:
        setattr(_kind, _name, guarding_out(getattr(Tensor, _name)))
for _name in ("_repr_html_", "_repr_mimebundle_"):
    setattr(Mesh, _name, vars(MeshMethods)[_name])
Tensor.shape = vars(Tensor)["shape"].setter(set_shape)  # type: ignore[method-assign]
add_shortcuts()
add_reductions()
add_attributes()
add_classes()
