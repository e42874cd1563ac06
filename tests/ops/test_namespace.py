"""The namespace as a whole: it has the standard's names, and computes without downloading."""

import inspect

import array_api_strict
import numpy as np
import pytest

import tensorwire as tw

MODULES = {"": tw, "linalg": tw.linalg, "fft": tw.fft}


def standard_names(part):
    module = getattr(array_api_strict, part) if part else array_api_strict
    own = {"ArrayAPIStrictFlags", "Device", "__version__"}
    return sorted(n for n in module.__all__ if n not in own and "array_api_strict" not in n)


@pytest.mark.parametrize("part", MODULES)
def test_every_name_of_the_standard_exists(part):
    assert array_api_strict.__array_api_version__ == tw.__array_api_version__
    assert [name for name in standard_names(part) if not hasattr(MODULES[part], name)] == []


# The arguments of the functions that do not take a matrix `x` for each required parameter.
ARGUMENTS = {
    "astype": "x, tw.int8",
    "broadcast_arrays": "x, v",
    "broadcast_to": "x, (2, 3, 3)",
    "clip": "x, v[0], v",
    "concat": "[x, x]",
    "cumulative_prod": "v",
    "cumulative_sum": "v",
    "expand_dims": "x, 0",
    "full": "3, v[0]",
    "full_like": "x, v[0]",
    "matrix_power": "x, -3",
    "meshgrid": "v, v",
    "moveaxis": "x, 0, 1",
    "outer": "v, v",
    "permute_dims": "x, (1, 0)",
    "repeat": "v, i",
    "reshape": "x, (-1,)",
    "roll": "x, 1",
    "searchsorted": "v, x",
    "squeeze": "x[None], 0",
    "stack": "[x, x]",
    "take": "v, i",
    "take_along_axis": "v, i",
    "tile": "x, (2, 1)",
    "where": "x > 1, x, v",
}
TAKE_NO_TENSOR = """
    __array_namespace_info__ arange broadcast_shapes can_cast empty eye fftfreq isdtype iinfo
    linspace ones result_type rfftfreq zeros
"""


def test_no_function_downloads_its_operands(tw_cluster):
    worker = tw_cluster.devices[0]
    arrays = {"x": np.eye(3) + 1, "v": np.arange(3.0), "i": np.array([2, 0, 1])}
    names = {"tw": tw} | {name: tw.asarray(a, device=worker) for name, a in arrays.items()}
    start, called = tw_cluster.stats()[0]["bytes_to_client"], 0
    for part, module in MODULES.items():
        for name in standard_names(part):
            function = getattr(module, name)
            if not inspect.isfunction(function) or name in TAKE_NO_TENSOR.split():
                continue
            parameters = inspect.signature(function).parameters.values()
            required = sum(p.default is p.empty for p in parameters)
            given = ARGUMENTS.get(name, ("i," if name.startswith("bitwise") else "x,") * required)
            eval(f"function({given})", {"function": function, **names})
            assert tw_cluster.stats()[0]["bytes_to_client"] == start, name
            called += 1
    assert called > 150
    names["x"].numpy()
    assert tw_cluster.stats()[0]["bytes_to_client"] == start + 72
