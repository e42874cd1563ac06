"""Einstein summation, lowered to diagonals, sums, transposes and matrix products."""

from __future__ import annotations

import functools
import operator
import re
import string
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _array as xp
from .._array._rules import copied
from .._array.linear_algebra import contract, differ, permuted, squeezed
from .._core.convert import cast, promote
from .._core.dtypes import float32, kind
from .._core.tensor import Tensor
from .._values.packed import by_member
from .._views import changed_layout, layout_of, own, viewable
from ..errors import InvalidArgumentError
from .products import diagonal

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")
#: The axes under an ellipsis get the characters from here on, counted from the last axis.
_FIRST_UNNAMED = 0x100
#: What an unknown size counts as when the order is chosen.
_GUESSED_SIZE = 100


_Shape = tuple[int | None, ...]


class _Term(NamedTuple):
    """A step of a plan: how to compute a tensor from the operands, and its axes' labels."""

    compute: Callable[[Sequence[Tensor]], Tensor]
    labels: str

    def then(self, step: Callable[[Tensor], Tensor], labels: str) -> _Term:
        return _Term(lambda operands: step(self.compute(operands)), labels)


def einsum(*operands: Any, optimize: object = True) -> Tensor:
    """Sums products of the operands as the subscripts say, as in `einsum("ij,jk->ik", a, b)`.

    Without `->`, the result has the indices that appear once, in alphabetical order. `...` stands
    for axes that broadcast, and an index that is repeated within an operand takes a diagonal.
    NumPy's form `einsum(a, [0, 1], b, [1, 2], [0, 2])` works too. Operands are always multiplied
    in pairs, in the order that opt_einsum finds, whatever `optimize` is. If one operand is only
    rearranged, the result is a view of it.
    """
    subscripts, arrays = _subscripts(operands)
    if len(arrays) == 1 and (rearranged := _as_view(subscripts, arrays[0])) is not None:
        return rearranged
    return _computed(subscripts, *arrays)


@by_member
def _computed(subscripts: str, *arrays: Any) -> Tensor:
    tensors = promote(*arrays)
    plan = _plan(subscripts, tuple([x.shape for x in tensors]))
    dtype = tensors[0].dtype
    if kind(dtype) == "b" or (kind(dtype) == "f" and dtype.itemsize == 2):
        tensors = tuple(cast(x, float32) for x in tensors)
    result = cast(plan.compute(tensors), dtype)
    return copied(result) if result is arrays[0] else own(result)


def _as_view(subscripts: str, x: Any) -> Tensor | None:
    """Returns the view that NumPy gives if nothing is summed."""
    x = viewable(x)
    if (layout := layout_of(x)) is None:
        return None
    try:
        if not np.einsum(subscripts, layout).ndim:
            return None
    except (TypeError, ValueError):  # a layout has no elements to sum
        return None
    return changed_layout(x, layout, lambda own: np.einsum(subscripts, own))


@functools.lru_cache(maxsize=256)
def _plan(subscripts: str, shapes: tuple[_Shape, ...]) -> _Term:
    inputs, output = _parse(subscripts, [len(shape) for shape in shapes])
    sizes = _sizes(inputs, shapes)
    terms = [
        _simplified(_Term(operator.itemgetter(i), labels), shapes[i], sizes)
        for i, labels in enumerate(inputs)
    ]
    for i in range(len(terms)):
        terms[i] = _summed(terms[i], _needed(output, terms, (i,)))
    # A product goes last, as `_order` expects. Its factors keep the order of their first operands.
    firsts = list(range(len(terms)))
    for pair in _order(terms, output, sizes):
        i, j = sorted(pair, key=firsts.__getitem__)
        terms.append(_multiplied(terms[i], terms[j], _needed(output, terms, pair)))
        firsts.append(firsts[i])
        for used in sorted(pair, reverse=True):
            del terms[used], firsts[used]
    return _aligned(terms[0], output)


def _fail(reason: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"einsum: {reason}")


def _subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Splits the arguments, in either form, into subscripts and arrays."""
    if len(operands) < 2:
        raise _fail("needs subscripts and at least one operand")
    if isinstance(operands[0], str):
        return operands[0], operands[1:]
    inputs = ",".join(map(_spelled, operands[1::2]))
    if len(operands) % 2:
        return f"{inputs}->{_spelled(operands[-1])}", operands[:-1:2]
    return inputs, operands[::2]


def _spelled(indices: Iterable[Any]) -> str:
    numbers = [i if i is Ellipsis else operator.index(i) for i in indices]
    if not all(i is Ellipsis or 0 <= i < len(_LETTERS) for i in numbers):
        raise _fail(f"indices are numbered from 0 to {len(_LETTERS) - 1}, not {numbers}")
    return "".join("..." if i is Ellipsis else _LETTERS[i] for i in numbers)


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Returns a label for each axis of each operand and of the result."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    written = left.split(",")
    for term in (*written, output):
        if not _TERM.fullmatch(term):
            raise _fail(f"{term!r} is not letters with at most one '...', in {subscripts!r}")
    if len(written) != len(ranks):
        raise _fail(f"{subscripts!r} is for {len(written)} operands, not {len(ranks)}")
    inputs, most_unnamed = [], 0
    for term, rank in zip(written, ranks, strict=True):
        unnamed = rank - len(term.replace("...", ""))
        if unnamed < 0 or (unnamed > 0 and "..." not in term):
            raise _fail(f"{term!r} does not fit an operand of rank {rank}")
        inputs.append(_expanded(term, unnamed))
        most_unnamed = max(most_unnamed, unnamed)
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    for letter in output.replace("...", ""):
        if letter not in left or output.count(letter) > 1:
            raise _fail(f"the result's index {letter!r} is repeated, or in no operand")
    return inputs, _expanded(output, most_unnamed)


def _expanded(term: str, count: int) -> str:
    return term.replace("...", "".join(chr(_FIRST_UNNAMED + i) for i in reversed(range(count))))


def _sizes(inputs: Sequence[str], shapes: Sequence[_Shape]) -> dict[str, int | None]:
    """Returns each label's size. Between operands, a size of 1 broadcasts."""
    sizes: dict[str, int | None] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, n in zip(labels, shape, strict=True):
            known, own = sizes.get(label, 1), shape[labels.index(label)]
            if differ(n, own) or (n != 1 and known != 1 and differ(n, known)):
                name = label if label in _LETTERS else "..."
                raise _fail(f"the sizes of {name!r} differ in shapes {', '.join(map(str, shapes))}")
            if known == 1 or (known is None and n != 1):
                sizes[label] = n
    return sizes


def _without(labels: str, dropped: Collection[str]) -> str:
    return "".join(label for label in labels if label not in dropped)


def _simplified(term: _Term, shape: _Shape, sizes: Mapping[str, int | None]) -> _Term:
    """Takes the diagonals of repeated labels, and drops axes that only broadcast."""
    own_sizes = dict(zip(term.labels, shape, strict=True))
    for label in own_sizes:
        while term.labels.count(label) > 1:
            pair = (term.labels.index(label), term.labels.rindex(label))
            others = [i for i in range(len(term.labels)) if i not in pair]
            labels = "".join(term.labels[i] for i in others) + label
            moved = term.then(functools.partial(permuted, order=[*others, *pair]), labels + label)
            term = moved.then(diagonal, labels)
    spare = [label for label, n in own_sizes.items() if n == 1 != sizes[label]]
    if not spare:
        return term
    axes = [term.labels.index(label) for label in spare]
    return term.then(lambda x: squeezed(x, axes), _without(term.labels, spare))


def _needed(output: str, terms: Sequence[_Term], but: Collection[int]) -> set[str]:
    """The labels that the result or some other term has."""
    return set(output).union(*(term.labels for i, term in enumerate(terms) if i not in but))


def _summed(term: _Term, needed: Collection[str]) -> _Term:
    summed = _without(term.labels, needed)
    if not summed:
        return term
    axes = tuple(map(term.labels.index, summed))
    return term.then(lambda x: xp.sum(x, axis=axes, dtype=x.dtype), _without(term.labels, summed))


def _order(terms: Sequence[_Term], output: str, sizes: Mapping[str, int | None]) -> Any:
    """Returns the places of the pairs to multiply, in turn."""
    if len(terms) < 3:
        return [(0, 1)][: len(terms) - 1]
    from opt_einsum.paths import auto

    guessed = {label: _GUESSED_SIZE if n is None else n for label, n in sizes.items()}
    return auto([frozenset(term.labels) for term in terms], frozenset(output), guessed)


def _multiplied(a: _Term, b: _Term, needed: Collection[str]) -> _Term:
    only_a, only_b = _without(a.labels, b.labels), _without(b.labels, a.labels)
    common = _without(a.labels, only_a)
    summed = _without(common, needed)
    if not summed:
        labels = a.labels + only_b
        left, right = _aligned(a, labels), _aligned(b, labels)
        return _Term(lambda xs: xp.multiply(left.compute(xs), right.compute(xs)), labels)
    shared = _without(common, summed)
    axes = [[term.labels.index(i) for i in group] for group in (summed, shared) for term in (a, b)]
    return _Term(lambda xs: contract(a.compute(xs), b.compute(xs), *axes), shared + only_a + only_b)


def _aligned(term: _Term, labels: str) -> _Term:
    """Gives a term these labels, with size 1 for those that it lacks."""
    order = [term.labels.index(label) for label in labels if label in term.labels]
    missing = tuple(i for i, label in enumerate(labels) if label not in term.labels)
    if order != sorted(order):
        term = term.then(lambda x: permuted(x, order), labels)
    return term.then(lambda x: xp.expand_dims(x, axis=missing), labels) if missing else term
