"""The standard's set functions."""

from __future__ import annotations

from typing import NamedTuple

from .._core.convert import TensorLike, as_tensor, promote
from .._core.dispatch import apply, apply_many, op
from .._core.tensor import Tensor

__all__ = ["isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAllResult(NamedTuple):
    """What `unique_all` returns."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` returns."""

    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` returns."""

    values: Tensor
    inverse_indices: Tensor


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` equals some element of `x2`, or with `invert` none."""
    found = apply(op("TwIsIn"), *promote(x1, x2))
    return apply(op("LogicalNot"), found) if invert else found


def unique_all(x: TensorLike, /) -> UniqueAllResult:
    """The `unique_values`, each one's first flat index, the inverse indices, and the counts."""
    return UniqueAllResult(*apply_many(op("TwUniqueAll"), as_tensor(x)))


def unique_counts(x: TensorLike, /) -> UniqueCountsResult:
    """The `unique_values`, and how often each occurs."""
    return UniqueCountsResult(*apply_many(op("TwUniqueCounts"), as_tensor(x)))


def unique_inverse(x: TensorLike, /) -> UniqueInverseResult:
    """The `unique_values`, and each element's index among them, in the shape of `x`."""
    result = unique_all(x)
    return UniqueInverseResult(result.values, result.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct elements in ascending order. NaNs come last, and each is distinct."""
    return apply(op("TwUniqueValues"), as_tensor(x))
