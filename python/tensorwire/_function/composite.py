"""Packed values in a trace.

To the core, a packed argument is one value on a composite device, and an op on such values is one
node, which it repeats for each member. Python holds the members all the same, and `Trace.wholes`
leads from them to that value. An op on members that differ in size, or that came about one by one,
is traced for each, so that it knows their sizes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .. import _bridge
from .._core.dtypes import CODES, DType
from .._core.op import Op
from .._core.sites import site
from .._core.tensor import Tensor
from .._values.packed import Composite, Packed, common_shape, keeps_equality
from .._values.tracer import Shape, Tracer
from .._values.variable import Variable

if TYPE_CHECKING:
    from .trace import Graph, Trace

#: Each member's shape and device.
Layout = Sequence[tuple[Shape, int]]


def argument(trace: Trace, dtype: DType, layout: Layout) -> list[Tracer]:
    """Adds a packed value as the next argument, and returns its members."""
    shapes, devices = zip(*layout, strict=True)
    described = _bridge.trace_argument(
        trace.graph.id, "packed", CODES[dtype], common_shape(shapes), devices
    )
    trace.graph.arguments.append(len(shapes))
    return _split(trace, trace.adopt(described)[0], shapes)


def _split(trace: Trace, whole: Tracer, shapes: Sequence[Shape]) -> list[Tracer]:
    members = []
    for i, shape in enumerate(shapes):
        members += trace.adopt(_bridge.trace_member(trace.graph.id, whole._place, i, shape, site()))
    trace.root.wholes[tuple([member._place for member in members])] = whole._place
    return members


def _whole(trace: Trace, members: Sequence[Any]) -> int | None:
    """Returns the place of the value on a composite device that has these members, if any has."""
    root = trace.root
    if all(isinstance(x, Tracer) and not x._trace.ended and x._trace.root is root for x in members):
        return root.wholes.get(tuple([member._place for member in members]))
    return None


def apply(trace: Trace, op: Op, inputs: Sequence[Tensor]) -> tuple[Tensor, ...] | None:
    """Records an op on packed values as one node, or returns None if it cannot be one."""
    if any(isinstance(x, Variable) for x in inputs):
        return None
    packs = [x for x in inputs if isinstance(x, Composite)]
    devices = packs[0].devices
    wholes = {id(p): _whole(trace, p._members) for p in packs}
    if None in wholes.values() or any(None in p.shape or p.devices != devices for p in packs):
        return None
    places = [wholes[id(x)] or 0 if id(x) in wholes else trace.lift(x)._place for x in inputs]
    outputs = [_split(trace, x, [x.shape] * len(devices)) for x in trace.add(op, places, None)]
    return tuple([Packed(members, replicated=keeps_equality(op, packs)) for members in outputs])


def results(trace: Trace, groups: Iterable[Sequence[Tracer]]) -> list[int]:
    """Returns the places of a graph's results, given their members, and notes their shapes."""
    places = []
    for members in groups:
        if (whole := _whole(trace, members)) is None:
            places += [member._place for member in members]
            trace.graph.results += [None] * len(members)
        else:
            places.append(whole)
            trace.graph.results.append([member.shape for member in members])
    return places


def call(trace: Trace, callee: Graph, inputs: Iterable[Tensor]) -> list[Tracer]:
    """Adds a call, whose packed arguments and results are given as their members in a row."""
    rest, places = iter([trace.lift(x) for x in inputs]), []
    for count in callee.arguments:
        members = list(itertools.islice(rest, max(count, 1)))
        places.append(_join(trace, members) if count else members[0]._place)
    outputs, given = [], trace.add_control("call", [callee], places)
    for x, shapes in zip(given, callee.results, strict=True):
        outputs += [x] if shapes is None else _split(trace, x, shapes)
    return outputs


def _join(trace: Trace, members: Sequence[Tracer]) -> int:
    if (whole := _whole(trace, members)) is not None:
        return whole
    # A captured member may be a constant, which is on no device until it is put on one.
    places = trace.places([trace.copy(member, member.device) for member in members])
    return trace.adopt(_bridge.trace_pack(trace.graph.id, places, site()))[0]._place
