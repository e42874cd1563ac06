"""The public names are those that we mean to keep, and each is documented."""

import inspect
import re
import tomllib
from pathlib import Path

import array_api_strict
import pytest

import tensorwire as tw

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = (ROOT / "docs" / "api.md").read_text()
MODULES = [tw, tw.errors, tw.fft, tw.linalg, tw.nn, tw.optim, tw.random, tw.testing, tw.tree]
CLASSES = [tw.Cluster, tw.Device, tw.Mesh, tw.SlurmCluster, tw.Tensor, tw.Variable]

# Beyond the standard. A name that is added here stays for ever.
OURS = {
    tw: """
        DaskCluster RayCluster
        Cluster Device LocalCluster Mesh SSHCluster SlurmCluster Tensor Variable all_gather
        all_reduce bfloat16 bincount cond connect custom_vjp device einsum errors float16 from_torch
        function grad load median nn no_downloads optim pack profile random raw_op read remat
        persist replicate save scan scatter shard stop_gradient sync synchronous testing top_k tree
        unpack value_and_grad vmap while_loop write
    """,
    tw.errors: """
        CancelledError DTypeError DeadlineExceededError Error FailedPreconditionError InternalError
        InvalidArgumentError LinAlgError NotFoundError OutOfRangeError ResourceExhaustedError
        UnauthenticatedError UnavailableError UnimplementedError
    """,
    tw.linalg: "eig eigvals",  # which array-api-strict does not list
    tw.nn: """
        attention cross_entropy dropout gelu layer_norm log_softmax logsumexp one_hot relu rms_norm
        sigmoid silu softmax softplus
        avg_pool batch_norm conv conv_transpose max_pool
    """,
    tw.optim: "AdamW SGD",
    tw.random: "integers normal permutation seed uniform",
    tw.testing: "assert_allclose assert_array_equal",
    tw.tree: "flatten leaves map register unflatten",
}
STANDARD = {tw: array_api_strict, tw.fft: array_api_strict.fft, tw.linalg: array_api_strict.linalg}


def public(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


def name_of(owner):
    return owner.__name__.replace("tensorwire", "tw")


@pytest.mark.parametrize("module", MODULES, ids=name_of)
def test_a_module_holds_what_we_mean_to_keep(module):
    standard = STANDARD[module].__all__ if module in STANDARD else []
    expected = {name for name in standard if not re.search("^_|strict", name, re.IGNORECASE)}
    expected |= set(OURS.get(module, "").split())
    starred = {}
    exec(f"from {module.__name__} import *", starred)
    assert public(module) == starred.keys() - {"__builtins__"} == expected


@pytest.mark.parametrize("owner", MODULES + CLASSES, ids=name_of)
def test_every_name_has_a_docstring(owner):
    members = {name: inspect.getattr_static(owner, name, None) for name in public(owner)}
    assert inspect.getdoc(owner)
    assert [
        name
        for name, member in members.items()
        if (callable(member) or inspect.isdatadescriptor(member))
        and not inspect.getdoc(getattr(owner, name))
    ] == []


@pytest.mark.parametrize("owner", MODULES + CLASSES, ids=name_of)
def test_every_name_is_in_the_reference(owner):
    before = r"`\." if owner in CLASSES else rf"(`|\b{re.escape(name_of(owner))}\.)"
    assert [name for name in public(owner) if not re.search(rf"{before}{name}\b", REFERENCE)] == []


def test_signatures_in_the_reference_are_the_real_ones():
    entries = re.findall(r"(?:\| |`, |^)`(tw\.[\w.]+)\(([^`]*)\)`", REFERENCE, re.MULTILINE)
    assert len(entries) > 30
    for name, listed in entries:
        signature = inspect.signature(eval(name))
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        real = str(inspect.Signature(bare))[1:-1].replace("'", '"')
        assert real.startswith(listed[:-3]) if listed.endswith("...") else real == listed, name


def test_the_version_is_the_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert tw.__version__ == project["version"]
