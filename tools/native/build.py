"""Builds the extension module, its type stub and the worker binary."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.native.arrow import without_compute
from tools.native.cross import cross_environment
from tools.native.signatures import Function, declarations, read_functions, render_stub
from tools.native.toolchain import ROOT, go, go_environment, python_headers
from tools.native.wrappers import BRIDGE, render_list, render_wrappers

PACKAGE = ROOT / "python" / "tensorwire"

# A leading underscore hides a directory from `go vet ./...` and the like.
_WORK = ROOT / "build" / "_native"
_C_SOURCES = ROOT / "pybridge" / "_c"


def build(package: Path, *, strip: bool, machine: str | None = None) -> list[Path]:
    """Brings the native files in the directory `package` up to date, and returns their paths.

    With `machine` they are for that processor and an old glibc, and otherwise for this system.
    """
    own = go_environment()
    env = cross_environment(machine) if machine else own
    python_headers()
    functions = read_functions(ROOT / "pybridge")

    source = _WORK / "bridge"
    _write(source / "exports.go", _run_gopy(functions, _WORK / "gopy", own))
    _write(source / "functions.go", render_list(functions).encode())
    _write(source / "wrappers.c", render_wrappers(functions).encode())
    for path in _C_SOURCES.iterdir():
        _write(source / path.name, path.read_bytes())

    stub = package / "_bridge.pyi"
    extension = package / "_bridge.abi3.so"
    worker = package / "bin" / "tensorwire"
    _write(stub, (_C_SOURCES / "tensor.pyi").read_bytes() + render_stub(functions).encode())

    # Writing DWARF is much of the link's time. Tracebacks and profiles do without it.
    command = ["build", "-ldflags=-s -w" if strip else "-ldflags=-w", "-o"]
    modules = f"-modfile={without_compute(_WORK / 'arrow', own)}"
    with ThreadPoolExecutor() as pool:
        builds = [
            pool.submit(go, env, *command, str(extension), "-buildmode=c-shared", str(source)),
            pool.submit(go, env, *command, str(worker), modules, "./cmd/tensorwire"),
        ]
    for done in builds:
        done.result()
    extension.with_suffix(".h").unlink(missing_ok=True)
    return [stub, extension, worker]


def _run_gopy(functions: list[Function], directory: Path, env: dict[str, str]) -> bytes:
    """Returns gopy's Go output, which is cached in `directory` until a signature changes."""
    output, stamp = directory / "bridge.go", directory / "signatures"
    signatures = repr((sys.executable, functions, declarations(ROOT / "pybridge")))
    if not (output.is_file() and stamp.is_file() and stamp.read_text() == signatures):
        stamp.unlink(missing_ok=True)
        # gopy goes on after a compile error, and buries it among its own complaints.
        go(env, "build", BRIDGE)
        options = ["-no-make", "-no-warn", "-name=bridge", f"-vm={sys.executable}"]
        go(env, "tool", "gopy", "gen", *options, f"-output={directory}", BRIDGE)
        go(env, "tool", "goimports", "-w", str(output))  # as gopy's own build does
        stamp.write_text(signatures)
    # It links to this Python's library, which would tie the extension to that Python.
    return re.sub(rb"(?m)^#cgo LDFLAGS:.*", b"", output.read_bytes())


def _write(path: Path, content: bytes) -> None:
    """Replaces the file in one step, and only if it differs, so that caches stay valid."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(path)
