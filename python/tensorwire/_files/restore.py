"""Matching stored tensors with a program's state, and writing them into it."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .._core.convert import cast
from .._core.device import CPU, Device
from .._core.dtypes import kind
from .._core.tensor import Tensor
from .._values.packed import Composite, replicate
from .._values.variable import Variable
from ..errors import DTypeError, InvalidArgumentError, NotFoundError
from .catalog import Stored
from .formats import Entry
from .names import is_numbers

_SHOWN = 5
_HASHED = 1 << 20


def check(leaves: Mapping[str, Any], stored: Mapping[str, Stored], strict: bool) -> None:
    """Raises unless every leaf can take what is stored under its name."""
    # Tied weights are one object with several names, of which a file may have just one.
    groups: dict[object, list[str]] = {}
    for name, leaf in leaves.items():
        groups.setdefault(id(leaf) if _is_written(leaf) else name, []).append(name)
    missing = [names[0] for names in groups.values() if not any(name in stored for name in names)]
    extra = [name for name in stored if name not in leaves]
    if missing:
        others = f"; it has {_some(extra)}" if extra else ""
        raise NotFoundError(f"it lacks {_some(missing)}{others}")
    if extra and strict:
        raise InvalidArgumentError(
            f"`into` has no place for {_some(extra)}; pass strict=False to skip such tensors"
        )
    for names in groups.values():
        first, *rest = [name for name in names if name in stored]
        _check_fit(first, leaves[first], stored[first].entry)
        for name in rest:
            if _contents(stored[name]) != _contents(stored[first]):
                raise InvalidArgumentError(
                    f"{first!r} and {name!r} differ, but in `into` they are one object"
                )


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(map(repr, list(names)[:_SHOWN])) + more


def _contents(stored: Stored) -> tuple[Entry, bytes]:
    digest, size = hashlib.sha256(), stored.entry.nbytes
    with stored.opened() as file:
        for start in range(0, size, _HASHED):
            digest.update(file.read(min(_HASHED, size - start)))
    return stored.entry, digest.digest()


def _is_written(leaf: object) -> bool:
    """Whether a leaf changes in place. Numbers are replaced, and so are tensors that act as one."""
    return isinstance(leaf, np.ndarray) or (isinstance(leaf, Tensor) and not leaf._is_scalar)


def _check_fit(name: str, leaf: Any, entry: Entry) -> None:
    if not isinstance(leaf, Tensor | np.ndarray | np.generic):
        if not is_numbers(leaf):
            raise DTypeError(f"{name!r} is a {type(leaf).__name__}, which cannot take a tensor")
        if isinstance(leaf, list | tuple) != bool(entry.shape):
            raise InvalidArgumentError(
                f"{name!r} is stored with shape {entry.shape}, but is a {type(leaf).__name__}"
            )
        return
    if leaf.shape != entry.shape:
        raise InvalidArgumentError(
            f"{name!r} is stored with shape {entry.shape}, but has shape {leaf.shape}"
        )
    given, wanted = (dtype.newbyteorder("=") for dtype in (entry.dtype, leaf.dtype))
    if not (np.can_cast(given, wanted) or kind(given) == kind(wanted) in "fc"):
        raise DTypeError(f"{name!r} is stored as {given}, which {wanted} cannot hold")
    if _is_written(leaf) and not leaf.flags.writeable:
        raise InvalidArgumentError(f"{name!r} is read-only")


def home(leaf: object) -> Device:
    """Returns the device onto which a leaf's value is read."""
    return leaf.device if isinstance(leaf, Tensor) and not leaf._packed else CPU


def put(leaf: Any, value: Tensor) -> Any:
    """Returns the leaf with the value in it, or else what takes its place."""
    if isinstance(leaf, Variable):
        return leaf.assign(value)
    if _is_written(leaf):
        leaf[...] = cast(value, leaf.dtype) if isinstance(leaf, Tensor) else value.numpy()
        return leaf
    if isinstance(leaf, Tensor):
        value = cast(value, leaf.dtype)[()]
        return replicate(value, leaf.devices) if isinstance(leaf, Composite) else value
    if isinstance(leaf, np.generic):
        return leaf.dtype.type(value.numpy()[()])
    return tuple(value.tolist()) if isinstance(leaf, tuple) else value.tolist()
