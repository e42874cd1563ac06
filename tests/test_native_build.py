"""The parts of the native build that need no compiler."""

import ast
import sysconfig

import pytest

from tools.native.signatures import python_name, read_functions, render_stub
from tools.native.toolchain import BuildError, python_headers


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
    "signature", ["(x int)", "(x []int64)", "(x ...int64)", "(int64)", "() error", "() (a, b bool)"]
)
def test_signature_that_is_not_flat_is_refused(tmp_path, signature):
    with pytest.raises(BuildError, match="pybridge.Bad cannot be exported"):
        functions_of(tmp_path, f"func Bad{signature} {{}}")


def test_missing_headers_are_named_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(BuildError, match=r"\A.*install Python's headers.*\Z"):
        python_headers()
