"""A write to some elements of a variable undoes no one's write to the others."""

import contextvars
import operator
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw

#: No write here changes this element.
OTHER = (1, 2)
MASK = np.eye(3, 4, dtype=bool)
VALUES = np.arange(12.0).reshape(3, 4)


def dynamic(v, i):
    """An index that only the device knows."""
    return tw.asarray(i)[()] if isinstance(v, tw.Tensor) else i


def in_place(name, identity):
    return lambda v: getattr(operator, name)(v, identity)


def put(view, key, value=7):
    view[key] = value


WRITES = {
    "element": lambda v: put(v, (1, 1)),
    "column": lambda v: operator.imul(v[:, 1], 3),
    "*=": in_place("imul", 1),
    "/=": in_place("itruediv", 1),
    "//=": in_place("ifloordiv", 1),
    "%=": in_place("imod", 1e9),
    "**=": in_place("ipow", 1),
    "arrays": lambda v: put(v, ([0, 1], [2, 1])),
    "mask": lambda v: put(v, MASK),
    "mask on a device": lambda v: put(v, dynamic(v, MASK), [4, 5, 6]),
    "mask of a view": lambda v: put(v.T, dynamic(v, MASK.T)),
    "dynamic row": lambda v: put(v[dynamic(v, 1)], slice(2)),
    "dynamic column of a view": lambda v: put(v[1:], (slice(None), dynamic(v, 3))),
    "view of a dynamic view": lambda v: np.add.at(v[dynamic(v, 1) :].T, ([0, 0], [1, 1]), 2),
    "flat": lambda v: put(v.flat, slice(1, 6), [8, 9]),
    "flat with gaps": lambda v: put(v[:, 1:].flat, [0, 3], [8, 9]),
    "bits": lambda v: put(v.view(np.int64), ([1], [1]), 0),
    "bytes": lambda v: put(v.view(np.uint8), (1, slice(7, 16)), 0),
    "wider": lambda v: put(v.view(np.complex128), (1, 0), 1 + 2j),
    "add.at": lambda v: np.add.at(v, ([1, 1], [0, 0]), 2),
    "maximum.at": lambda v: np.maximum.at(v, ([1, 1], [0, -4]), [50, 20]),
    "minimum.at of rows": lambda v: np.minimum.at(v, [0, 2, 0], 1),
    "maximum.at of a slice": lambda v: np.maximum.at(v, slice(1), 2),
    "multiply.at": lambda v: np.multiply.at(v, ([1, -2], [1, 1]), 2),
    "divide.at": lambda v: np.divide.at(v, [2, 2], 2),
    "negative.at": lambda v: np.negative.at(v, (slice(None), [1, 1, 3])),
    "put": lambda v: np.put(v, [5, 7], [1, 2]),
    "putmask": lambda v: np.putmask(v, MASK, [8, 9]),
    "place": lambda v: np.place(v, MASK, [8, 9]),
    "put_along_axis": lambda v: np.put_along_axis(v, np.array([[0], [1], [3]]), 9, 1),
    "fill_diagonal": lambda v: np.fill_diagonal(v, 9),
    "copyto": lambda v: np.copyto(v, VALUES[0], where=MASK),
    "out": lambda v: np.add(VALUES[0], 1, out=v[2]),
    "out, where": lambda v: np.add(v, 1, out=v, where=MASK),
}
#: None changes an imaginary part.
WRITES_OF_PARTS = {
    "all": lambda v: put(v.real, ..., np.ones((1, 1, 4))),
    "setter": lambda v: setattr(v, "real", 3),
    "+=": lambda v: operator.iadd(v.real, 2),
    "*=": lambda v: operator.imul(v.real[1:], 2),
    "mask": lambda v: put(v.real, ~MASK),
    "add.at": lambda v: np.add.at(v.real, [1, 1], 2),
    "maximum.at": lambda v: np.maximum.at(v.real, [1, 1], 5),
    "imaginary": lambda v: operator.isub(v.imag[0], 2),
}


def among_others(write, other):
    """Makes the write, with `other` before each op that it issues, and returns how often."""
    count = 0

    def interleave(frame, event, function):
        nonlocal count
        if event == "c_call" and function.__name__.startswith(("apply", "execute")):
            contextvars.Context().run(other)  # as in another thread
            count += 1

    sys.setprofile(interleave)
    try:
        write()
    finally:
        sys.setprofile(None)
    return count


def check(write, start, step, devices):
    v = tw.Variable(tw.replicate(start, devices) if devices else start)
    count = among_others(lambda: write(v), lambda: np.add.at(v, OTHER, step))
    want = start.copy()
    write(want)
    want[OTHER] += count * step
    assert count
    for member in tw.unpack(v) if devices else [v]:
        assert_array_equal(member, want)
    assert not devices or v.replicated

    v.assign(start)
    tw.function(lambda: [write(v), None][1])()
    want[OTHER] -= count * step
    assert_array_equal(v, want)


@pytest.fixture(params=["plain", "replicated"])
def devices(request, tw_cluster):
    return request.param == "replicated" and tw_cluster.devices


@pytest.mark.parametrize("name", WRITES)
def test_other_elements_keep_what_is_written_meanwhile(name, devices):
    check(WRITES[name], VALUES, 1, devices)


@pytest.mark.parametrize("name", WRITES_OF_PARTS)
def test_so_do_the_other_parts_of_complex_numbers(name, devices):
    check(WRITES_OF_PARTS[name], VALUES * (1 + 2j), 1j, devices)


def test_so_do_members_of_unequal_sizes(tw_cluster):
    v = tw.Variable(tw.scatter(np.zeros((5, 4)), tw_cluster.devices))

    def write():
        v[:, 0] = 1
        v[:, 1] += 2
        v[0][3] = 3

    count = among_others(write, lambda: np.add.at(v, OTHER, 1))
    for key, value, error in [(2, 9, IndexError), ((..., 0), np.ones(3), ValueError)]:
        with pytest.raises(error):
            v[key] = value
    for member in tw.unpack(v):
        assert member[:2].tolist() == [[1, 2, 0, 3], [1, 2, count, 0]]
        assert 9 not in member.numpy()


def test_a_write_needs_no_second_copy(tw_cluster_factory):
    (device,) = tw_cluster_factory(1, memory_limit=48 << 20).devices
    v = tw.Variable(tw.zeros((2048, 2048), device=device))
    v += 1
    v *= 2
    v[1:, 5] -= 1
    v[[0, 1], [1, 0]] = 5
    v.T[7][dynamic(v, 0)] = 3
    v.flat[3:5] = 9
    np.put(v, [6], 8)
    np.fill_diagonal(v, 4)
    np.add(v[0], 1, out=v[0])
    for ufunc in np.add, np.maximum, np.multiply:
        ufunc.at(v, ([0, 0], [2, 2]), 2)
    np.putmask(v, np.eye(2048, k=8, dtype=bool), -1)
    assert v[0, :9].tolist() == [5, 6, 28, 10, 10, 3, 9, 4, -1]
