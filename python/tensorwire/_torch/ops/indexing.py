"""Gathers and scatters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _namespace as tw
from ..._core.convert import scalar
from ..._core.dispatch import apply, op
from ..._core.dtypes import kind
from ..._core.op import COPY
from ..._core.scope import current_scope
from ..._core.tensor import Tensor
from ..steps import Step
from .layout import along, slice_key
from .promotion import common, to
from .table import Rule, rule, rules

#: For each op that changes part of its first argument, the function that does so in place.
IN_PLACE: dict[str, Rule] = {}
_COMBINE = {
    "add": np.add,
    "amax": np.maximum,
    "amin": np.minimum,
    "mean": np.add,
    "multiply": np.multiply,
    "prod": np.multiply,
    "sum": np.add,
}


def writable(x: Tensor) -> Tensor:
    """Returns a copy to write to."""
    copy = apply(COPY, x, device=current_scope().device)
    copy._zero_d = True
    return copy


def _updating(names: str) -> Callable[[Rule], Rule]:
    """Registers an op by a function that changes its first argument."""

    def register(update: Rule) -> Rule:
        def updated(r: Step, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            update(copy := writable(x), *args, **kwargs)
            return copy

        rule(names)(updated)
        IN_PLACE.update(dict.fromkeys(names.split(), update))
        return update

    return register


def _rows(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """Is `take`, but a negative index is an error, as it is for PyTorch."""
    return apply(op("GatherV2"), x, _strict(index, x.shape[axis]), scalar(axis % x.ndim, tw.int32))


def _strict(index: Tensor, size: int | None) -> Tensor:
    """Moves negative indices out of the range in which ours would count from the end."""
    return index if size is None else tw.where(index < 0, index - size, index)


def _key(indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    return tuple(
        [
            slice(None) if i is None else to(i, tw.bool) if i.dtype == tw.uint8 else i
            for i in indices
        ]
    )


def _spread(x: Tensor, axis: int, index: Tensor) -> tuple[Any, ...]:
    """Returns the key of the elements that `gather` and `scatter` name."""
    key: list[Any] = [
        tw.reshape(tw.arange(size), (-1,) + (1,) * (index.ndim - 1 - i))
        for i, size in enumerate(index.shape)
    ]
    key[axis] = _strict(index, x.shape[axis])
    return tuple(key)


def _corner(x: Any, index: Tensor) -> Any:
    return x[tuple(map(slice, index.shape))] if isinstance(x, Tensor) and x.ndim else x


def _scales(weight: Any, index: Any, padding: Any, by_count: bool, *_: Any) -> str | None:
    return "with scale_grad_by_freq" if by_count else None


@rule("embedding", unless=_scales)
def _embedding(r: Step, weight: Tensor, index: Tensor, padding: int, *_: Any) -> Tensor:
    rows = _rows(weight, index)
    if padding < 0:
        return rows
    return tw.where((index == padding)[..., None], tw.stop_gradient(rows), rows)


@rule("gather")
def _gather(r: Step, x: Tensor, axis: int, index: Tensor, sparse_grad: bool) -> Tensor:
    x, index = (each if each.ndim else each[None] for each in (x, index))
    return tw.reshape(x[_spread(x, axis, index)], r.shape)


rules(
    {
        "index _unsafe_index": lambda r, x, indices: x[_key(indices)],
        "index_select": lambda r, x, axis, index: (
            _rows(x, tw.reshape(index, (-1,)), axis) if x.ndim else x
        ),
        "take": lambda r, x, index: tw.reshape(x, (-1,))[index],
        "nonzero": lambda r, x: np.argwhere(x),
        "nonzero_numpy where.default": lambda r, x: tw.nonzero(x),
        "masked_select": lambda r, x, mask: _masked(*tw.broadcast_arrays(x, mask)),
        "one_hot": lambda r, x, count: _one_hot(x, r.shape[-1]),
    }
)


def _masked(x: Tensor, mask: Tensor) -> Tensor:
    return x[mask]


def _one_hot(x: Tensor, count: int) -> Any:
    places = tw.arange(count)
    return _rows(places, x)[..., None] == places


@rule("masked_scatter")
def _masked_scatter(r: Step, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    flat = tw.reshape(tw.broadcast_to(mask, r.shape), (-1,))
    values = tw.concat([tw.zeros(1, dtype=r.dtype), tw.reshape(source, (-1,))])
    places = tw.where(flat, tw.cumulative_sum(flat, dtype=tw.int64), 0)
    return tw.where(mask, tw.reshape(values[places], r.shape), x)


@_updating("index_put _unsafe_index_put")
def _index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, adds: bool) -> None:
    if adds:
        np.add.at(x, _key(indices), to(values, x.dtype))
    else:
        x[_key(indices)] = to(values, x.dtype)


@_updating("index_copy")
def _index_copy(x: Tensor, axis: int, index: Tensor, source: Tensor) -> None:
    x[along(x, axis, tw.reshape(index, (-1,)))] = source


@_updating("index_fill")
def _index_fill(x: Tensor, axis: int, index: Tensor, value: Any) -> None:
    x[along(x, axis, index)] = to(value, x.dtype)


@_updating("index_add")
def _index_add(x: Any, axis: int, index: Tensor, source: Tensor, alpha: Any) -> None:
    np.add.at(x, along(x, axis, tw.reshape(index, (-1,))), source if alpha == 1 else source * alpha)


@_updating("scatter")
def _scatter(x: Any, axis: int, index: Tensor, source: Any, reduce: str | None = None) -> None:
    key, values = _spread(x, axis, index), to(_corner(source, index), x.dtype)
    if reduce is None:
        x[key] = values
    else:
        _COMBINE[reduce].at(x, key, values)


@_updating("scatter_add")
def _scatter_add(x: Tensor, axis: int, index: Tensor, source: Tensor) -> None:
    _scatter(x, axis, index, source, "add")


@rule("scatter_reduce")
def _scatter_reduce(
    r: Step, x: Tensor, axis: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Any:
    result = writable(x)
    if not include_self:
        _scatter(result, axis, index, _identity(reduce, x.dtype))
    _scatter(result, axis, index, source, reduce)
    if reduce != "mean":
        return result
    counts = writable(tw.full(x.shape, int(include_self), dtype=x.dtype))
    _scatter(counts, axis, index, 1, "add")
    counts = tw.maximum(counts, 1)
    return result / counts if kind(x.dtype) in "fc" else result // counts


def _identity(reduce: str, dtype: Any) -> Any:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if kind(dtype) in "iu":
        return np.iinfo(dtype).min if reduce == "amax" else np.iinfo(dtype).max
    if kind(dtype) == "b":
        return reduce == "amin"
    return -np.inf if reduce == "amax" else np.inf


@_updating("slice_scatter")
def _slice_scatter(x: Tensor, source: Tensor, *where: Any) -> None:
    x[slice_key(x, *where)] = source


@_updating("select_scatter")
def _select_scatter(x: Tensor, source: Tensor, axis: int, index: int) -> None:
    x[along(x, axis, index)] = source


@rule("diagonal_scatter")
def _diagonal_scatter(r: Step, x: Tensor, source: Tensor, offset: int, a: int, b: int) -> Tensor:
    result, places = writable(x), tw.arange(source.shape[-1])
    tw.moveaxis(result, (a, b), (-2, -1))[..., places - min(offset, 0), places + max(offset, 0)] = (
        source
    )
    return result


def _searchsorted(r: Step, edges: Tensor, x: Any, right: bool) -> Tensor:
    edges, x = common(edges, x)
    if edges.ndim == 1:
        return tw.searchsorted(edges, x, side="right" if right else "left")
    before = (tw.less_equal if right else tw.less)(edges[..., None, :], x[..., None])
    return tw.sum(before, axis=-1)


rules(
    {
        "bucketize": lambda r, x, edges, out_int32, right: _searchsorted(r, edges, x, right),
        "searchsorted": lambda r, edges, x, out_int32, right, side, sorter: _searchsorted(
            r,
            edges if sorter is None else tw.take_along_axis(edges, sorter),
            x,
            right or side == "right",
        ),
        "isin": lambda r, x, among, assume_unique, invert: tw.isin(x, among, invert=invert),
    }
)


@rule("_embedding_bag _embedding_bag_forward_only embedding_bag", unless=_scales)
def _embedding_bag(
    r: Step,
    weight: Tensor,
    index: Tensor,
    offsets: Tensor,
    by_count: bool,
    mode: int,
    sparse: bool,
    scales: Tensor | None,
    has_end: bool,
    padding: int | None = None,
) -> list[Any]:
    """The modes are sum, mean and max. The other results only serve PyTorch's own gradient."""
    rows, count = _rows(weight, index), r.shape[0]
    bags = (
        tw.searchsorted(offsets, tw.arange(index.shape[0], dtype=offsets.dtype), side="right") - 1
    )
    if padding is not None:
        bags = tw.where(index == padding, count, bags)  # a bag that is dropped
    sizes = tw.sum(bags == tw.arange(count)[:, None], axis=1, keepdims=True)
    totals: Any = writable(
        tw.full((count + 1, r.shape[1]), -np.inf if mode == 2 else 0, dtype=r.dtype)
    )
    (np.maximum if mode == 2 else np.add).at(
        totals, bags, rows if scales is None else rows * scales[:, None]
    )
    result = tw.where(sizes > 0, totals[:count], 0)
    if mode == 1:
        result = result / to(tw.maximum(sizes, 1), r.dtype)
    return [result, *[tw.zeros(other.shape, dtype=other.dtype) for other in r.results[1:]]]
