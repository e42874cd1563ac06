"""The protocols by which a tensor becomes another library's array, or text."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._views.dlpack import to_dlpack
from .._views.ordering import iteration_order
from .._views.sharing import within_base
from ..errors import InvalidArgumentError

#: It never asks for our version, and applies a view's `strides` to what `__array__` gives. So
#: that must have the base's memory around it.
_AS_STRIDED = np.lib.stride_tricks.as_strided.__code__
#: It takes its `output` through `__array__`, and where that is read-only may fill a copy instead.
_NDIMAGE_OUTPUT = "scipy.ndimage._ni_support", "_get_output"


def _in_order(x: Any) -> NDArray[Any]:
    """Is `x.numpy()`, with the axes lying as NumPy's would."""
    array = x.numpy()
    if (order := iteration_order(x)) is not None:
        array = array.transpose(order).copy().transpose(np.argsort(order))
        array.flags.writeable = False
    return array  # type: ignore[no-any-return]


class ConversionMethods:
    """A stateless part of `Tensor`."""

    __slots__ = ()

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and (device := self._concrete().device)._id:
            raise InvalidArgumentError(f"a tensor on {device} cannot be read without a copy")
        if (caller := sys._getframe().f_back) is not None:
            if caller.f_code is _AS_STRIDED and self._source is not None:
                return within_base(self)
            if (caller.f_globals.get("__name__"), caller.f_code.co_name) == _NDIMAGE_OUTPUT:
                raise InvalidArgumentError(
                    "scipy.ndimage cannot write to a tensor, whose array is read-only; "
                    "leave out `output`, and assign the result"
                )
        # An array is read-only so that no write is lost. A scalar takes none, so it is copied.
        fresh = copy is None and self._is_scalar
        array = self.numpy() if copy is False else _in_order(self)
        return np.array(array, dtype=dtype, copy=True if fresh else copy)

    def __dlpack__(
        self: Any,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Hands the value over read-only. Local memory is shared, with this tensor alone."""
        return to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)  # the CPU, since a remote tensor is downloaded

    def __arrow_c_array__(self: Any, requested_schema: object = None) -> tuple[object, object]:
        """Hands the value to Arrow: a primitive array for rank 1, `fixed_shape_tensor` above."""
        from .._core.arrow import to_arrow

        return to_arrow(self, requested_schema)

    def __format__(self: Any, spec: str) -> str:
        from .._display import tensor

        return tensor.to_format(self, spec)

    def __repr__(self: Any) -> str:
        from .._display import tensor

        return tensor.to_repr(self)

    def __str__(self: Any) -> str:
        from .._display import tensor

        return tensor.to_str(self)

    def _repr_inline_(self: Any, max_width: int) -> str:
        """Gives xarray the line for a variable of a dataset."""
        from .._display import tensor

        return tensor.to_line(self, max_width)

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_()["text/html"]

    def _repr_mimebundle_(self: Any, **_: object) -> dict[str, str]:
        """Gives a notebook both forms from one look."""
        from .._display import tensor

        return tensor.to_bundle(self)


class MeshMethods:
    """A stateless part of `Mesh`."""

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_()["text/html"]

    def _repr_mimebundle_(self: Any, **_: object) -> dict[str, str]:
        from .._display import shards

        return shards.mesh_bundle(self)
