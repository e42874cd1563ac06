"""Finds the compilers and headers that the build needs, and runs Go."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# simd/archsimd is outside Go's compatibility promise, so the vector kernels need this release.
_SIMD_RELEASE = r"go1\.26(?!\d)"
_SIMD_TOOLCHAIN = "go1.26.8"


class BuildError(Exception):
    """The build cannot go on. The message is for the user and needs no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(f"tensorwire: {message}")


def go_environment(**settings: str) -> dict[str, str]:
    """Returns the environment for Go commands, having checked for Go and a C compiler."""
    if shutil.which("go") is None:
        raise BuildError("Go was not found: install Go 1.26 and put `go` on PATH")
    env = {**os.environ, "CGO_ENABLED": "1", **settings}
    version, compiler, flags, experiments, architecture, env["GOTOOLCHAIN"] = go(
        env, "env", "GOVERSION", "CC", "GOFLAGS", "GOEXPERIMENT", "GOARCH", "GOTOOLCHAIN"
    ).splitlines()
    if shutil.which(shlex.split(compiler)[0]) is None:
        raise BuildError(
            f"the C compiler `{compiler}` was not found: install gcc or clang "
            "(build-essential on Debian, the Xcode command line tools on macOS), or set CC"
        )
    # Without paths and commit ids in the output, all checkouts share one Go build cache.
    # The tags leave out code that looks methods up by name, which makes the linker keep them all.
    tags = "grpcnotrace,arrow_json_stdlib"
    env["GOFLAGS"] = f"{flags} -trimpath -buildvcs=false -tags={tags}".strip()
    if architecture == "amd64" and "nosimd" not in experiments:
        if not re.match(_SIMD_RELEASE, version):
            _switch_release(env, version)
        if "simd" not in experiments:
            experiments = f"{experiments},simd".lstrip(",")
    env["GOEXPERIMENT"] = experiments
    return env


def _switch_release(env: dict[str, str], version: str) -> None:
    """Has Go find or fetch the release that the vector kernels need, if its settings allow that.

    Otherwise the build stops, since pip would hide a warning.
    """
    _, _, policy = env["GOTOOLCHAIN"].rpartition("+")
    if policy in ("auto", "path"):
        env["GOTOOLCHAIN"] = _SIMD_TOOLCHAIN + ("+path" if policy == "path" else "")
        with contextlib.suppress(BuildError):
            if re.match(_SIMD_RELEASE, go(env, "env", "GOVERSION")):
                return
    raise BuildError(
        f"the vector kernels need Go 1.26, and {version} could not switch to {_SIMD_TOOLCHAIN}: "
        "install Go 1.26, or set GOEXPERIMENT=nosimd to build with the slower portable kernels"
    )


def python_headers() -> Path:
    """Returns the directory that holds the running interpreter's Python.h."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise BuildError(
            "free-threaded Python is not supported, as it lacks the stable ABI: "
            "use the ordinary build of Python 3.11 or later"
        )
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
