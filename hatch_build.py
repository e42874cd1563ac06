"""The hatchling hook that puts the extension module and the worker binary in the wheel."""

import os
import platform
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Hatchling loads this file by its path, without its directory on sys.path.
sys.path.insert(0, str(Path(__file__).parent))

from tools.native.build import PACKAGE, build
from tools.native.cross import GLIBC, MACHINE_VARIABLE
from tools.native.toolchain import ROOT, BuildError


# How many type parameters the base class has depends on hatchling's release.
class NativeHook(BuildHookInterface):  # type: ignore[type-arg]
    """Builds in place for an editable install, and stripped copies for a wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Runs the build before hatchling collects the wheel's files."""
        machine = os.environ.get(MACHINE_VARIABLE)
        try:
            if version == "editable":
                build(PACKAGE, strip=False)
                return
            staging = ROOT / "build" / "wheel" / (machine or "native")
            for path in build(staging / "tensorwire", strip=True, machine=machine):
                build_data["force_include"][str(path)] = path.relative_to(staging).as_posix()
        except BuildError as error:
            sys.exit(str(error))
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{_platform_tag(machine)}"


def _platform_tag(machine: str | None) -> str:
    if machine:
        return "manylinux_{}_{}_{}".format(*GLIBC, machine)
    if sys.platform == "darwin":
        # Python may be universal and target an older macOS; Go builds for this machine only.
        return f"macosx_{platform.mac_ver()[0].split('.')[0]}_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")
