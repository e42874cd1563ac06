"""Builds and checks the manylinux wheels, in `dist`: `python -m tools.wheels [MACHINE...]`."""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tools.native.cross import GLIBC, MACHINE_VARIABLE, MACHINES
from tools.native.toolchain import ROOT

MOST_BYTES = 30_000_000
_NATIVE_FILES = ("tensorwire/_bridge.abi3.so", "tensorwire/bin/tensorwire")
_ELF_MACHINES = {"x86_64": "EM_X86_64", "aarch64": "EM_AARCH64"}


def build(machine: str, folder: Path) -> Path:
    """Returns a new wheel in an empty folder."""
    command = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={folder}",
    ]
    env = os.environ | {MACHINE_VARIABLE: machine}
    if subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL).returncode:
        sys.exit(f"cannot build the wheel for {machine}")
    (wheel,) = folder.iterdir()
    return wheel


def faults(wheel: Path, machine: str) -> Iterator[str]:
    """Yields each way in which a wheel breaks what we promise of it."""
    if (size := wheel.stat().st_size) >= MOST_BYTES:
        yield f"it has {size:,} bytes"
    command = [sys.executable, "-m", "auditwheel", "show", str(wheel)]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    oldest = re.search(rf'platform\s+tag:\s+"manylinux_(\d+)_(\d+)_{machine}"', report)
    if not oldest or (int(oldest[1]), int(oldest[2])) > GLIBC:
        yield f"auditwheel disagrees with its tag: {report}"
    with zipfile.ZipFile(wheel) as archive:
        for name in _NATIVE_FILES:
            yield from (f"{name} {fault}" for fault in _elf_faults(archive.read(name), machine))


def _elf_faults(content: bytes, machine: str) -> Iterator[str]:
    elf = ELFFile(io.BytesIO(content))
    if elf["e_machine"] != _ELF_MACHINES[machine]:
        yield f"is for {elf['e_machine']}"
    needs = elf.get_section_by_name(".gnu.version_r").iter_versions()
    versions = {version["vna_other"]: version.name for _, some in needs for version in some}
    numbers = elf.get_section_by_name(".gnu.version")
    for i, symbol in enumerate(elf.get_section_by_name(".dynsym").iter_symbols()):
        if symbol["st_shndx"] != "SHN_UNDEF" or symbol["st_info"]["bind"] != "STB_GLOBAL":
            continue
        # A library links even if it calls what that glibc lacks, which then has no version.
        library, _, release = versions.get(numbers.get_symbol(i)["ndx"], "").partition("_")
        if library == "GLIBC" and tuple(map(int, release.split(".")))[:2] <= GLIBC:
            continue
        if not symbol.name.startswith(("Py", "_Py")):
            yield f"needs {symbol.name} {release}".rstrip()


def main() -> None:
    """Builds a wheel for each machine that is named, or for all."""
    parser = argparse.ArgumentParser(prog="python -m tools.wheels", description=__doc__)
    parser.add_argument("machines", nargs="*", metavar="MACHINE", help=" or ".join(MACHINES))
    (dist := ROOT / "dist").mkdir(exist_ok=True)
    for machine in parser.parse_args().machines or MACHINES:
        with tempfile.TemporaryDirectory() as folder:
            wheel = build(machine, Path(folder))
            if found := list(faults(wheel, machine)):
                sys.exit("\n  ".join([f"{wheel.name} is faulty:", *found]))
            for old in dist.glob(f"*_{machine}.whl"):
                old.unlink()
            print(f"dist/{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB")
            shutil.move(wheel, dist)


if __name__ == "__main__":
    main()
