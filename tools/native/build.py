"""Builds the extension module, its type stub and the worker binary."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.native.exports import render_exports, run_gopy
from tools.native.signatures import read_functions, render_stub
from tools.native.toolchain import ROOT, go, go_environment, python_headers
from tools.native.wrappers import render_wrappers

PACKAGE = ROOT / "python" / "tensorwire"

# A leading underscore hides a directory from `go vet ./...` and the like.
_WORK = ROOT / "build" / "_native"
_C_SOURCES = ROOT / "pybridge" / "_c"


def build(package: Path, *, strip: bool) -> list[Path]:
    """Brings the native files in the directory `package` up to date, and returns their paths."""
    env = go_environment()
    headers = python_headers()
    functions = read_functions(ROOT / "pybridge")

    source = _WORK / "bridge"
    generated = run_gopy(functions, _WORK / "gopy", env)
    _write(source / "exports.go", render_exports(functions, generated, headers).encode())
    _write(source / "wrappers.c", render_wrappers(functions).encode())
    for path in _C_SOURCES.glob("*.[ch]"):
        _write(source / path.name, path.read_bytes())

    stub = package / "_bridge.pyi"
    extension = package / "_bridge.abi3.so"
    worker = package / "bin" / "tensorwire"
    _write(stub, (_C_SOURCES / "tensor.pyi").read_bytes() + render_stub(functions).encode())

    # Writing DWARF is much of the link's time. Tracebacks and profiles do without it.
    command = ["build", "-ldflags=-s -w" if strip else "-ldflags=-w", "-o"]
    with ThreadPoolExecutor() as pool:
        builds = [
            pool.submit(go, env, *command, str(extension), "-buildmode=c-shared", str(source)),
            pool.submit(go, env, *command, str(worker), "./cmd/tensorwire"),
        ]
    for done in builds:
        done.result()
    extension.with_suffix(".h").unlink(missing_ok=True)
    return [stub, extension, worker]


def _write(path: Path, content: bytes) -> None:
    """Replaces the file in one step, and only if it differs, so that caches stay valid."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(path)
