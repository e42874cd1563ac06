"""The text and HTML forms of tensors, variables, and packed and traced values."""

from __future__ import annotations

import math
import textwrap
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.downloads import inspected
from .._core.scope import current_scope
from .._core.tensor import Tensor
from .._values.batched import Batched
from .._values.packed import Composite, common_shape
from .._values.tracer import Tracer
from .._values.variable import Variable
from .._views import View
from ..errors import DTypeError
from . import shards, style
from .preview import FAILED, PENDING, READY, Preview, preview, shape_now

BATCHED, TRACED, UNKNOWN = "batched", "traced", "unknown"

# How long `repr` and a notebook wait for a value that is being computed. `str` has no limit.
_REPR_TIMEOUT = 0.25
_MAX_MEMBERS, _MEMBERS_TIME = 8, 0.75
# A table with more rows or columns than this is cut to its corners.
_TABLE_SIZE, _TABLE_EDGE = 10, 3
_STATE_COLOURS = {READY: style.GOOD, PENDING: style.WARNING, FAILED: style.BAD}


class _Member(NamedTuple):
    device: str
    seen: Preview


class _View(NamedTuple):
    """All that is shown. A plain value is its own one member."""

    kind: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None
    members: list[_Member]
    #: The devices of a packed value, which may be more than the members that are shown.
    devices: tuple[str, ...] = ()
    replicated: bool = False


def _shape(x: Tensor) -> tuple[int | None, ...] | None:
    return x._sizes if isinstance(x, Tracer) else shape_now(x)


def _member(x: Tensor, timeout: float) -> _Member:
    if isinstance(x, Batched):
        if not x._stacked:
            return _member(x._inner, timeout)
        remark = f"for {style.plural(x._batch.size, 'example')}"
        return _Member(str(x.device), Preview(BATCHED, x._static_shape, remark=remark))
    held = x._resource if isinstance(x, Variable) else x
    if isinstance(held, Tracer):
        return _Member(str(x.device), Preview(TRACED, _shape(x), remark=f"in {held._trace.name}"))
    return _Member(str(x.device), preview(x, timeout))


def _packed_view(x: Composite, timeout: float) -> _View:
    replicated, start = x._surely_replicated, time.monotonic()
    members: list[_Member] = []
    most = _MAX_MEMBERS if timeout < math.inf else None
    for member in x._members[: 1 if replicated else most]:
        spent = time.monotonic() - start
        if spent > timeout + _MEMBERS_TIME:
            break
        members.append(_member(member, max(timeout - spent, 0.02)))
    shapes = [member.seen.shape for member in members if member.seen.shape is not None]
    if shapes and not replicated:
        shapes += [_shape(rest) or (None,) * len(shapes[0]) for rest in x._members[len(members) :]]
    shape = common_shape(shapes) if shapes else None
    return _View(type(x).__name__, x.dtype, shape, members, tuple(map(str, x.devices)), replicated)


def _kind(x: Tensor) -> str:
    return "Tracer" if isinstance(x, Tracer) else type(x).__name__


def _settled(x: Tensor) -> Tensor:
    return x._settled() if isinstance(x, View) else x


def _view(x: Tensor, timeout: float) -> _View:
    kind = _kind(x._root)
    try:
        x = _settled(x)
        kind = _kind(x)
        if isinstance(x, Composite):
            return _packed_view(x, timeout)
        member = _member(x, timeout)
        return _View(kind, x.dtype, member.seen.shape, [member])
    except Exception as error:  # such as in a forked process, or of an object half made
        remark = f"{type(error).__name__}: {error}"
        return _View(kind, None, None, [_Member("?", Preview(UNKNOWN, None, remark=remark))])


def _array_text(seen: Preview, prefix: str = "", separator: str = " ") -> str:
    assert seen.values is not None
    if not seen.values.ndim:
        return str(seen.values)
    cut: dict[str, Any] = {"threshold": 0, "edgeitems": seen.edge} if seen.edge else {}
    text = np.array2string(seen.values, prefix=prefix, separator=separator, **cut)
    return f"{text} (flattened)" if seen.flattened else text


def _state_text(seen: Preview) -> str:
    remark = style.printable(seen.remark)
    joint = " " if seen.state in (BATCHED, TRACED) else ": "
    return f"<{seen.state}{joint}{remark}>" if remark else f"<{seen.state}>"


def _member_text(seen: Preview, prefix: str) -> str:
    return _state_text(seen) if seen.values is None else _array_text(seen, prefix, ", ")


def _repr(view: _View) -> str:
    facts = f"shape={view.shape}, dtype={view.dtype}"
    if not view.devices:
        ((device, seen),) = view.members
        body = _member_text(seen, f"{view.kind}(")
        facts = f"{facts}, device={style.printable(device)}" if view.dtype else ""
        if seen.spread and view.shape:
            facts += f", sharding={seen.spread.sharding(len(view.shape))}"
        gap = "\n" + " " * len(f"{view.kind}(") if len(body) > 24 else " "
        return f"{view.kind}({body},{gap}{facts})" if facts else f"{view.kind}({body})"
    lines = [f"{view.kind}({facts}{', replicated' if view.replicated else ''})"]
    for device, seen in view.members:
        where = ", ".join(view.devices) if view.replicated else device
        lines.append(f"  {style.printable(where)}:")
        lines.append(textwrap.indent(_member_text(seen, ""), "    "))
    return "\n".join([*lines, *(f"  {text}" for text in _rest(view))])


def _rest(view: _View) -> list[str]:
    count = 0 if view.replicated else len(view.devices) - len(view.members)
    return [f"and {style.plural(count, 'more member')}"] if count > 0 else []


def _shown(size: int, held: int, edge: int | None) -> list[tuple[int, int] | None]:
    """Returns each shown index along an axis and its place among the values; None is the gap."""
    if edge is None or size <= 2 * edge:
        if size <= _TABLE_SIZE:
            return [(i, i) for i in range(size)]
        edge = _TABLE_EDGE
    ends = [(size - n, held - n) for n in range(edge, 0, -1)]
    return [*((i, i) for i in range(edge)), None, *ends]


def _table(values: NDArray[Any], shape: Any, edge: int | None) -> str:
    """Returns a table for a vector or a matrix."""
    matrix = values.reshape(-1, values.shape[-1])
    columns = _shown(shape[-1], matrix.shape[1], edge)
    rows = _shown(shape[0], matrix.shape[0], edge) if values.ndim == 2 else [(0, 0)]
    picked = matrix[np.ix_([r[1] for r in rows if r], [c[1] for c in columns if c])].reshape(-1)
    # Formatted together, the numbers get one precision.
    text = np.array2string(picked, separator="|", max_line_width=2**30, threshold=picked.size)
    numbers = iter(text[1:-1].split("|"))
    number = f'<span style="{style.MONOSPACE};white-space:pre">{{}}</span>'
    lines = [
        [
            style.muted(row[0] if row else "⋮"),
            *(
                number.format(style.escape(next(numbers))) if row and column else style.muted("…")
                for column in columns
            ),
        ][2 - values.ndim :]
        for row in rows
    ]
    header = ["", *(str(column[0]) if column else "…" for column in columns)][2 - values.ndim :]
    return style.html_table(header, lines, ">" * len(header))


def _values_html(seen: Preview) -> str:
    if seen.values is None:
        return style.note(seen.remark) if seen.remark else ""
    if seen.values.ndim in (1, 2) and seen.values.size and not seen.flattened:
        return _table(seen.values, seen.shape, seen.edge)
    return (
        f'<pre style="{style.MONOSPACE};font-size:12px;margin:6px 0 0;max-height:320px;'
        f'overflow:auto;background:none;color:inherit">{style.escape(_array_text(seen))}</pre>'
    )


def _html(view: _View) -> str:
    colours = style.colours(view.devices or [view.members[0].device])

    def where(device: str) -> str:
        label = style.escape(style.short_name(device))
        return f'<span title="{style.escape(device)}">{style.dot(colours[device])}{label}</span>'

    def state(seen: Preview) -> str:
        return style.badge(seen.state, _STATE_COLOURS.get(seen.state, style.GREY))

    facts = [style.escape(f"{view.dtype} {view.shape}")] if view.dtype else []
    sizes: Any = view.shape
    if view.dtype and sizes is not None and None not in sizes:
        size = style.format_bytes(math.prod(sizes) * view.dtype.itemsize)
        facts.append(style.muted(f"{size} each" if view.devices else size))
    if not view.devices or view.replicated:
        device, seen = view.members[0]
        if view.replicated:
            facts.append(style.muted("replicated on"))
        if seen.spread and view.dtype and view.shape is not None:
            picture = shards.array_html(seen.spread, len(view.shape), view.dtype.itemsize)
            facts += [style.escape(device), state(seen)]
            return style.card(view.kind, facts, picture + _values_html(seen))
        facts += [*map(where, view.devices or [device]), state(seen)]
        return style.card(view.kind, facts, _values_html(seen))
    parts = [
        f'<div style="margin-top:10px">{where(device)} &nbsp;{style.muted(seen.shape)}&nbsp; '
        f"{state(seen)}</div>{_values_html(seen)}"
        for device, seen in view.members
    ]
    return style.card(view.kind, facts, "".join([*parts, *map(style.note, _rest(view))]))


def to_repr(x: Tensor) -> str:
    """Returns the corner values, or else the state, with the shape, dtype and device."""
    return _repr(_view(x, _REPR_TIMEOUT))


def to_line(x: Tensor, width: int) -> str:
    """Returns the device, and the first and last values or else the state, in so many letters."""
    view = _view(x, _REPR_TIMEOUT)
    device, seen = view.members[0]
    where = view.kind if view.devices else style.printable(style.short_name(device))
    lines = [f"<{seen.state}>"]
    if seen.values is not None:
        flat = seen.values.reshape(-1)
        ends = range(min(seen.edge or _TABLE_EDGE, _TABLE_EDGE, (flat.size - 1) // 2), 0, -1)
        choices = [[*flat[:n], "...", *flat[-n:]] for n in ends]
        if not seen.edge and flat.size <= 2 * _TABLE_EDGE:
            choices.insert(0, list(flat))
        lines = [" ".join(map(_brief, items)) for items in choices]
    fitting = (text for line in lines if len(text := f"{line} on {where}") <= width)
    return next(fitting, f"on {where}"[: max(width, 0)])


def _brief(value: Any) -> str:
    return f"{value.item():.4}" if isinstance(value, np.inexact) else str(value)


def _value(x: Tensor) -> _View:
    """Waits for all that text shows, or raises the error of the work that was to compute it."""
    x = _settled(x)
    if isinstance(x, Composite) and current_scope().device is not None:
        (x,) = x._meant()
    if isinstance(x, Composite):
        view = _packed_view(x, math.inf)
    else:
        member = _member(x, math.inf)
        view = _View(_kind(x), x.dtype, member.seen.shape, [member])
    for _, seen in view.members:
        if seen.error is not None:
            if current_scope().trace is None:
                x.wait()  # which raises it as seen
            raise seen.error
    return view


def _text(view: _View) -> str:
    seen = view.members[0].seen
    if seen.values is None or (view.devices and not view.replicated):
        return _repr(view)
    return _array_text(seen)


def to_str(x: Tensor) -> str:
    """Returns what NumPy would print. A traced value, or members that differ, are described."""
    return _text(_value(x))


def to_format(x: Tensor, spec: str) -> str:
    """Implements `__format__`. As in NumPy, only rank 0 takes a format."""
    if spec:
        if x.ndim:
            raise DTypeError(f"a tensor of rank {x.ndim} cannot be formatted with {spec!r}")
        return format(inspected(x), spec)
    view = _value(x)
    values = view.members[0].seen.values
    single = values is not None and (view.replicated or not view.devices)
    return format(values) if single and view.shape == () else _text(view)


def to_bundle(x: Tensor) -> dict[str, str]:
    """Returns the text and HTML forms by their MIME types."""
    view = _view(x, _REPR_TIMEOUT)
    return {"text/plain": _repr(view), "text/html": _html(view)}
