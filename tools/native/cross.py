"""Has Go build for an old glibc, on any processor, with Zig as its C compiler."""

import importlib.util
import shlex
import shutil
import sysconfig
from pathlib import Path

from tools.native.toolchain import ROOT, BuildError, go_environment

#: Names the processor that a wheel is for. Without it a wheel is for the machine that builds it.
MACHINE_VARIABLE = "TENSORWIRE_WHEEL_MACHINE"
#: Go's name for each processor.
MACHINES = {"x86_64": "amd64", "aarch64": "arm64"}
#: The oldest glibc that the wheels run on, which is RHEL 8's.
GLIBC = (2, 28)


def cross_environment(machine: str) -> dict[str, str]:
    """Returns the environment in which Go builds for that processor and for `GLIBC`."""
    if machine not in MACHINES:
        raise BuildError(f"wheels are for {' or '.join(MACHINES)}, not {machine!r}")
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise BuildError("the package ziglang was not found: build wheels with `make wheels`")
    zig = str(Path(spec.origin).with_name("zig"))
    target = "{}-linux-gnu.{}.{}".format(machine, *GLIBC)
    compiler = [zig, "cc", "-target", target, *_python_configuration(machine)]
    return go_environment(GOARCH=MACHINES[machine], CC=shlex.join(compiler))


def _python_configuration(machine: str) -> list[str]:
    """Returns the options that find pyconfig.h on Debian, which has one for each processor.

    This machine's serves for both, since the stable ABI's types are the same.
    """
    release = Path(sysconfig.get_path("include")).name
    own = Path("/usr/include", sysconfig.get_config_var("MULTIARCH") or "", release, "pyconfig.h")
    if not own.is_file():
        return []
    include = ROOT / "build" / "_native" / "include"
    (folder := include / f"{machine}-linux-gnu" / release).mkdir(parents=True, exist_ok=True)
    shutil.copy(own, folder)
    return [f"-I{include}"]
