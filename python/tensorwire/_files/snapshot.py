"""What `save` and `write` put in a file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeGuard

from .. import _bridge
from .._core.convert import as_tensor
from .._core.device import CPU
from .._core.dispatch import apply
from .._core.op import COPY
from .._core.sites import site
from .._core.tensor import Tensor, known_shape, wrap
from .._values.packed import Composite
from .._values.replicas import has_failed
from .._values.variable import Variable
from .._views import View
from ..errors import DTypeError, InvalidArgumentError
from .disk import explained
from .formats import Entry, encode_npy, encode_safetensors, format_named
from .names import is_nested, named

#: A tensor, a dict of them, or for safetensors any nesting.
Contents: TypeAlias = Any


def snapshot(path: str, contents: Contents) -> dict[str, Tensor]:
    """Returns the values of one instant, in the file's order. They may still be pending."""
    file_format = format_named(path)
    if file_format == "safetensors" and is_nested(contents):
        contents = named(contents)
    if not isinstance(contents, Mapping):
        if file_format in ("npy", "zarr"):
            return {"": _shown(contents, _good_copies([_copies(contents)])[0])}
        raise DTypeError(
            f"{file_format} holds a dict of tensors, not {type(contents).__name__}: "
            "give each a name, or put one tensor in a .npy file"
        )
    if file_format == "npy":
        raise DTypeError("a .npy file holds one tensor, not a dict: name it .safetensors")
    if file_format == "zarr" and "" in contents:
        raise InvalidArgumentError("Zarr does not allow the name ''")
    if path.endswith(".npz"):
        raise InvalidArgumentError("a dict is stored as safetensors, not .npz: name it so")
    copies = {}
    for name, value in contents.items():
        if not isinstance(name, str):
            raise DTypeError(f"a tensor's name is a str, not {name!r}")
        if isinstance(value, Mapping):
            raise DTypeError(f"{name!r} is a dict: flatten it, with names like '{name}.weight'")
        with explained(repr(name)):
            copies[name] = _copies(value)
    values = _good_copies(list(copies.values()))
    tensors = dict(zip(copies, map(_shown, contents.values(), values), strict=True))
    if file_format != "safetensors":
        return tensors
    # With the widest elements first, every tensor is aligned for readers that map the file.
    return dict(sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize))


def _copies(value: object) -> list[Tensor]:
    """Returns the plain tensors or variables of which each has the value, unless it fails."""
    x = value._root if _shows_variable(value) else as_tensor(value)._value()
    if isinstance(x, Composite):
        return [_held(m) for m in (x._meant() if x.replicated else [x._single(CPU)])]
    return [_held(x)]


def _shows_variable(value: object) -> TypeGuard[View]:
    """Whether it is a view of a variable, which is read whole so that it joins the snapshot."""
    if not isinstance(value, View):
        return False
    return isinstance(value._root, Variable) and value._packed == value._root._packed


def _shown(value: object, held: Tensor) -> Tensor:
    return value._applied_to(held)._concrete() if _shows_variable(value) else held


def _held(x: Tensor) -> Tensor:
    if isinstance(x, Variable):
        return x
    x = x._concrete()
    # A handle of its own outlasts `x += y`. Locally that could copy a borrowed array.
    return x if x.device == CPU else apply(COPY, x)


def _good_copies(copies: list[list[Tensor]]) -> list[Tensor]:
    """Returns the value of each list's first copy that does not fail, or else of its last."""
    while True:
        values = _read_together([each[0] for each in copies])
        bad = [each for each, x in zip(copies, values, strict=True) if each[1:] and has_failed(x)]
        if not bad:
            return values
        for each in bad:
            del each[0]


def _read_together(xs: list[Tensor]) -> list[Tensor]:
    """Puts values in place of the variables, with no other thread's op or call between them."""
    handles = [x._handle()._concrete() for x in xs if isinstance(x, Variable)]
    numbers = _bridge.read_together([x._h for x in handles], site())
    values = iter([wrap(number) for number in numbers])
    return [next(values) if isinstance(x, Variable) else x for x in xs]


def header(path: str, tensors: Mapping[str, Tensor]) -> bytes:
    """Returns all of the file that comes before a snapshot's data."""
    entries = {name: Entry(x.dtype, known_shape(x)) for name, x in tensors.items()}
    return encode_npy(entries[""]) if format_named(path) == "npy" else encode_safetensors(entries)
