"""Values and errors on their way between Python and Go."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorwire as tw
from tensorwire import _bridge
from tensorwire._core.dtypes import CODES


@pytest.mark.parametrize("shape", [(), (2, 3), (None, 0, 1 << 40), None])
def test_a_shape_comes_back_as_it_went(shape):
    trace = _bridge.trace_begin("f", 0)
    (value,) = _bridge.trace_argument(trace, "tensor", CODES[tw.int8], shape, [0])
    _bridge.release_trace(trace)
    named = value.place, value.dtype, value.shape, value.device
    assert named == value == (0, CODES[tw.int8], shape, 0)


@pytest.mark.parametrize(
    ("numbers", "error"), [(3, TypeError), (["1"], TypeError), ([1 << 64], OverflowError)]
)
def test_an_argument_of_the_wrong_type_raises(numbers, error):
    with pytest.raises(error):
        _bridge.read_together(numbers, 0)


def test_a_panic_is_raised():
    with pytest.raises(tw.errors.InternalError, match="index out of range"):
        _bridge.execute(1 << 40, [], -1, 0)


def test_each_thread_gets_its_own_error():
    def fail(number):
        for _ in range(200):
            with pytest.raises(tw.errors.NotFoundError, match=f'"Absent{number}"'):
                _bridge.signature(f"Absent{number}", [], False, [])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fail, range(4)))


def test_conversions_keep_no_object():
    record = "a", "shape", True, [1000], [0.5], [b"ab"], [(None, 1000)]

    def convert():
        _bridge.transfers(), _bridge.op_names()
        with pytest.raises(tw.errors.NotFoundError):
            _bridge.signature("Absent", [record], False, [])

    convert()
    references = sys.getrefcount(record)
    blocks = sys.getallocatedblocks()
    for _ in range(3000):
        convert()
    gc.collect()
    assert sys.getallocatedblocks() < blocks + 1000
    assert sys.getrefcount(record) == references
