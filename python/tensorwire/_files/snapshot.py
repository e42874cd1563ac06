"""What `save` and `write` put in a file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from .._convert import TensorLike, as_tensor
from .._device import CPU
from .._dispatch import apply
from .._op import COPY
from .._tensor import Tensor, known_shape
from ..errors import DTypeError, InvalidArgumentError
from .disk import explained
from .formats import Entry, encode_npy, encode_safetensors

Contents: TypeAlias = "Mapping[str, TensorLike] | TensorLike"


def snapshot(path: str, contents: Contents) -> dict[str, Tensor]:
    """Returns the present values in the file's order, without waiting for them."""
    if path.endswith(".npy"):
        if isinstance(contents, Mapping):
            raise DTypeError("a .npy file holds one tensor, not a dict: name it .safetensors")
        return {"": _held(contents)}
    if not isinstance(contents, Mapping):
        raise DTypeError(
            f"safetensors holds a dict of tensors, not {type(contents).__name__}: "
            "give each a name, or put one tensor in a .npy file"
        )
    if path.endswith(".npz"):
        raise InvalidArgumentError("a dict is stored as safetensors, not .npz: name it so")
    tensors = {}
    for name, value in contents.items():
        if not isinstance(name, str):
            raise DTypeError(f"a tensor's name is a str, not {name!r}")
        if isinstance(value, Mapping):
            raise DTypeError(f"{name!r} is a dict: flatten it, with names like '{name}.weight'")
        with explained(repr(name)):
            tensors[name] = _held(value)
    # With the widest elements first, every tensor is aligned for readers that map the file.
    return dict(sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize))


def _held(value: object) -> Tensor:
    x = as_tensor(value)._concrete()
    # A handle of its own outlasts `x += y`. Locally that could copy a borrowed array.
    return x if x.device == CPU else apply(COPY, x)


def header(path: str, tensors: Mapping[str, Tensor]) -> bytes:
    """Returns all of the file that comes before a snapshot's data."""
    entries = {name: Entry(x.dtype, known_shape(x)) for name, x in tensors.items()}
    return encode_npy(entries[""]) if path.endswith(".npy") else encode_safetensors(entries)
