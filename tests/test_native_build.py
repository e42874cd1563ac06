"""The parts of the native build that compile nothing."""

import ast
import os
import subprocess
import sys
import sysconfig

import pytest

from tests.clusters.daemons import write_program
from tools.native.signatures import python_name, read_functions, render_stub
from tools.native.toolchain import ROOT, BuildError, go_environment, python_headers


def functions_of(directory, source):
    (directory / "bridge.go").write_text(f"package pybridge\n\n{source}\n")
    return read_functions(directory)


@pytest.mark.parametrize(
    ("go", "python"),
    [
        ("Execute2", "execute2"),
        ("Float64Attr", "float64_attr"),
        ("DTypeOf", "dtype_of"),
        ("RPCStats", "rpc_stats"),
        ("HandleIDs", "handle_ids"),
        ("Import", "import_"),
    ],
)
def test_python_name(go, python):
    assert python_name(go) == python


def test_stub_follows_the_go_source(tmp_path):
    source = r"""
// Scale keeps \n and "quotes"
//
//go:noinline
func Scale(
	a, b int64, // Handles, both.
	from float64,
) (ok bool) {
}

func Close() {}
func hidden(x []byte) {}
func (t *table) Method(x []byte) {}
"""
    close, scale = ast.parse(render_stub(functions_of(tmp_path, source))).body
    assert ast.unparse(close) == "def close() -> None:\n    ..."
    assert ast.unparse(scale.args) == "a: int, b: int, from_: float, /"
    assert ast.unparse(scale.returns) == "bool"
    assert ast.get_docstring(scale) == r'Scale keeps \n and "quotes"'


@pytest.mark.parametrize(
    "signature",
    ["(x int)", "(x []chan int64)", "(x ...int64)", "(int64)", "() error", "() (a, b bool)"],
)
def test_signature_that_is_not_flat_is_refused(tmp_path, signature):
    with pytest.raises(BuildError, match="pybridge.Bad cannot be exported"):
        functions_of(tmp_path, f"func Bad{signature} {{}}")


def test_missing_headers_are_named_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(BuildError, match=r"\A.*install Python's headers.*\Z"):
        python_headers()


def test_free_threaded_python_is_refused_by_name(monkeypatch):
    source = "import sys; sys.abiflags = 't'; import tensorwire"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert "ImportError: Tensorwire does not run on free-threaded Python" in done.stderr
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get)
    with pytest.raises(BuildError, match="free-threaded Python is not supported"):
        python_headers()


@pytest.mark.parametrize("name", ["None", "True", "False", "NotImplemented"])
def test_constants_are_returned_with_a_reference_whatever_the_headers_say(tmp_path, name):
    macro = f"Py_RETURN_{name.upper()}"
    (tmp_path / "Python.h").write_text(f"#define {macro} return Py_{name}\n")  # as in 3.12
    command = ["cc", "-E", "-P", f"-I{tmp_path}", f"-I{ROOT}/pybridge/_c", "-"]
    source = f'#include "module.h"\n{macro}\n'
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == f"return Py_NewRef(Py_{name})"


@pytest.fixture
def newer_go(tmp_path, monkeypatch):
    """Puts on PATH a `go` of a later release, which can switch to 1.26 unless it is OFFLINE."""
    script = """
        GOVERSION=go1.27.1 CC=sh
        case $GOTOOLCHAIN in go1.26*) [ -z "$OFFLINE" ] || exit 1; GOVERSION=go1.26.8 ;; esac
        shift; for name; do eval "echo \\$$name"; done
    """
    write_program(tmp_path / "go", script)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def environment(**settings):
        usual = {"GOARCH": "amd64", "GOEXPERIMENT": "", "GOTOOLCHAIN": "auto"}
        for name, value in (usual | settings).items():
            monkeypatch.setenv(name, value)
        env = go_environment()
        return env["GOTOOLCHAIN"], env["GOEXPERIMENT"]

    return environment


def test_another_go_switches_to_the_release_of_the_vector_kernels(newer_go):
    assert newer_go() == ("go1.26.8", "simd")
    assert newer_go(GOTOOLCHAIN="local+path") == ("go1.26.8+path", "simd")
    assert newer_go(GOEXPERIMENT="nosimd") == ("auto", "nosimd")
    assert newer_go(GOARCH="arm64") == ("auto", "")


@pytest.mark.parametrize("settings", [{"GOTOOLCHAIN": "local"}, {"OFFLINE": "1"}])
def test_a_go_that_cannot_switch_never_drops_the_vector_kernels_unasked(newer_go, settings):
    with pytest.raises(BuildError, match=r"\A.*go1.27.1.*GOEXPERIMENT=nosimd.*\Z"):
        newer_go(**settings)
