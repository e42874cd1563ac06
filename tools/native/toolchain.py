"""Finds the compilers and headers that the build needs, and runs Go."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# simd/archsimd is outside Go's compatibility promise, so other releases get the portable kernels.
_SIMD_RELEASES = ("go1.26",)


class BuildError(Exception):
    """The build cannot go on. The message is for the user and needs no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(f"tensorwire: {message}")


def go_environment() -> dict[str, str]:
    """Returns the environment for Go commands, having checked for Go and a C compiler."""
    if shutil.which("go") is None:
        raise BuildError("Go was not found: install Go 1.26 or later and put `go` on PATH")
    env = {**os.environ, "CGO_ENABLED": "1"}
    version, compiler, flags, experiments = go(
        env, "env", "GOVERSION", "CC", "GOFLAGS", "GOEXPERIMENT"
    ).splitlines()
    if shutil.which(shlex.split(compiler)[0]) is None:
        raise BuildError(
            f"the C compiler `{compiler}` was not found: install gcc or clang "
            "(build-essential on Debian, the Xcode command line tools on macOS), or set CC"
        )
    # Without paths and commit ids in the output, all checkouts share one Go build cache.
    env["GOFLAGS"] = f"{flags} -trimpath -buildvcs=false".strip()
    if version.startswith(_SIMD_RELEASES) and "simd" not in experiments:  # Honours nosimd too.
        experiments = f"{experiments},simd".lstrip(",")
    env["GOEXPERIMENT"] = experiments
    return env


def python_headers() -> Path:
    """Returns the directory that holds the running interpreter's Python.h."""
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").is_file():
        raise BuildError(
            f"Python.h was not found in {include}: install Python's headers "
            "(python3-dev on Debian, python3-devel on Fedora)"
        )
    return include


def go(env: dict[str, str], *args: str) -> str:
    """Runs Go in the repository's root and returns its output."""
    done = subprocess.run(
        ["go", *args], cwd=ROOT, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise BuildError(f"`go {shlex.join(args)}` failed:\n{done.stdout}{done.stderr}".rstrip())
    return done.stdout
