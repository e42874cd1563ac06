"""How a call to one of NumPy's functions reaches our version of it."""

import inspect

import numpy as np
import pytest
from harness import assert_matches, put, sample

import tensorwire as tw
from tensorwire._numpy import table

A = sample("float64", (3, 4))


@pytest.mark.parametrize(
    "call",
    [
        "np.nanmean(x, dtype=None)",
        "np.nanmean(x, 0, None, None, np._NoValue, where=True)",
        "np.median(x, 1, None, True, True)",
        "np.concatenate([x, x], 1, None, dtype=None, casting='same_kind')",
        "np.zeros_like(x, None, 'K', False)",
        "np.tril(k=1, m=x)",
    ],
)
def test_options_at_their_defaults_stay_on_the_device(device, call):
    assert_matches(
        eval(call, {"np": np, "x": put(A, device)}), eval(call, {"np": np, "x": A}), device
    )


def test_every_version_takes_all_of_numpys_defaults():
    for function, version in table.VERSIONS.items():
        if (signature := table.signature(function)) is None:
            continue
        parameters = signature.parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        options = [p for p in parameters if p.default is not p.empty and p.kind > p.POSITIONAL_ONLY]
        plan = table._plan(version, len(required), tuple(p.name for p in options))
        assert plan is not None, function


def test_a_function_without_a_signature_borrows_that_of_its_version():
    with pytest.raises(ValueError, match="signature"):
        inspect.signature(max)
    version = table.Version(max, lambda a, axis=0: tw.max(a, axis=axis))
    assert_matches(version(A, 1, out=None, dtype=None), A.max(1))
    with pytest.raises(table.UnsupportedError):
        version(A, dtype="f4")


def test_out_receives_the_result_of_any_function(device):
    x, out, here = put(A, device), put(np.zeros(4), device), np.zeros(4)
    assert np.median(x, 0, out) is out
    assert_matches(out, np.median(A, 0), device)
    assert np.median(x, axis=0, out=here) is here
    assert_matches(out, here)
    with pytest.raises(ValueError, match="out has shape"):
        np.median(x, out=out)
    with pytest.raises(TypeError, match="out must be"):
        np.median(x, 0, out=[0] * 4)
