"""Installs the package in each supported way, and uses it away from the checkout.

Run with `make test-packaging`, which first fetches the Go modules and wheels that these tests need.
"""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
WHEELHOUSE = ROOT / "build" / "wheelhouse"
NATIVE_FILES = ["tensorwire/_bridge.abi3.so", "tensorwire/bin/tensorwire"]

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(1200)]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="inspects ELF files")


def run(*command, cwd=None, check=True, **overrides):
    """Runs a command offline, with nothing in its environment that leads to the checkout."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "TENSORWIRE_"))}
    env |= {
        "GOPROXY": "off",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_FIND_LINKS": WHEELHOUSE.as_uri(),
        "PIP_NO_CACHE_DIR": "1",
        "PIP_NO_INDEX": "1",
        **overrides,
    }
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if check:
        assert done.returncode == 0, done.stdout
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A new repository with this one's working tree, and none of its build products."""
    assert WHEELHOUSE.is_dir(), "run these tests with `make test-packaging`"
    copy = tmp_path_factory.mktemp("source")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.stdout.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for args in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Snapshot"]):
        run(*git, *args, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """The wheel as it would be published."""
    built = tmp_path_factory.mktemp("built")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", built, source)
    (path,) = built.glob("*.whl")
    if sys.platform == "linux":
        repaired = tmp_path_factory.mktemp("repaired")
        with_patchelf = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        run(sys.executable, "-m", "auditwheel", "repair", "-w", repaired, path, PATH=with_patchelf)
        (path,) = repaired.glob("*.whl")
    return path


@pytest.fixture
def bin_dir(tmp_path):
    """The bin directory of an empty virtual environment."""
    venv.create(tmp_path / "env", with_pip=True, symlinks=True)
    yield tmp_path / "env" / "bin"
    shutil.rmtree(tmp_path / "env")


def install(bin_dir, requirement, **options):
    return run(bin_dir / "python", "-m", "pip", "install", "--no-compile", requirement, **options)


def check_installation(bin_dir, directory):
    """Uses the installed package with no compiler, nor any other program, on PATH."""
    options = {"cwd": directory, "PATH": str(bin_dir)}
    probe = "from tensorwire import _bridge, _cli; print(_bridge.__file__, _cli.openblas_path())"
    extension, openblas = run(bin_dir / "python", "-c", probe, **options).stdout.split()
    assert Path(extension).is_relative_to(bin_dir.parent)
    assert Path(openblas).is_relative_to(bin_dir.parent)

    usage = run(bin_dir / "tensorwire", "worker", "--help", check=False, **options)
    assert "listen" in usage.stdout

    # The example checks its own result against NumPy, and fails if they differ.
    run(bin_dir / "python", shutil.copy(ROOT / "examples" / "pca.py", directory), **options)


def test_install_from_directory(source, bin_dir, tmp_path):
    install(bin_dir, ".[demo]", cwd=source)
    check_installation(bin_dir, tmp_path)


def test_install_from_git(source, bin_dir, tmp_path):
    install(bin_dir, f"git+{source.as_uri()}")
    install(bin_dir, "scikit-learn")  # For the example.
    check_installation(bin_dir, tmp_path)


def test_wheel_installs_without_go(wheel, bin_dir, tmp_path):
    install(bin_dir, f"{wheel}[demo]", PATH=str(bin_dir))
    check_installation(bin_dir, tmp_path)


def pythons():
    """Returns an interpreter for each minor version that is on PATH or that pyenv has."""
    folders = [*map(Path, os.get_exec_path()), *Path.home().glob(".pyenv/versions/*/bin")]
    found = {sys.version_info.minor: sys.executable}
    for minor in range(11, 20):
        for path in (folder / f"python3.{minor}" for folder in folders):
            if path.is_file() and run(path, "-V", check=False).returncode == 0:
                found.setdefault(minor, path)
    return found


def test_what_later_pythons_build_runs_on_the_earliest(source, tmp_path):
    later = pythons()
    if sys.version_info.minor != 11 or len(later) < 2:
        pytest.skip("it needs to run on Python 3.11, beside a later one")
    use = """if True:
        import sys, tensorwire as tw
        assert tw.__file__.startswith(sys.argv[1])
        x, before = tw.ones((3, 3)), sys.getrefcount(None)
        for _ in range(20_000):  # each is declined by a function in C, which returns None
            x[True], x.reshape([9]), tw.zeros([2])
        assert sys.getrefcount(None) > before - 1000
    """
    checkout = shutil.copytree(source, tmp_path / "checkout")
    for minor in {min(later.keys() - {11}), max(later)}:
        run(later[minor], "-m", "tools.native", cwd=checkout)
        run(sys.executable, "-c", use, checkout, PYTHONPATH=str(checkout / "python"))


def test_wheel_is_small_and_complete(wheel):
    assert wheel.stat().st_size < 25_000_000
    assert "-cp311-abi3-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    typed = ["tensorwire/py.typed", "tensorwire/_bridge.pyi"]
    assert names >= {
        *NATIVE_FILES,
        *typed,
        "tensorwire_pytest/__init__.py",
        "tensorwire_xarray/__init__.py",
    }


@linux_only
def test_wheel_is_manylinux_with_no_grafted_libraries(wheel):
    assert "manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        assert [name for name in archive.namelist() if ".libs/lib" in name] == []


@linux_only
@pytest.mark.parametrize("name", NATIVE_FILES)
def test_native_file_is_stripped_and_free_of_libpython(wheel, name, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        path = archive.extract(name, tmp_path)
    elf = run("readelf", "--wide", "--dynamic", "--section-headers", path).stdout
    assert "libc.so" in elf
    for unwanted in ("libpython", ".symtab", ".debug_info"):
        assert unwanted not in elf


@pytest.mark.parametrize("missing", ["Go", "gcc or clang"])
def test_missing_compiler_is_named_in_one_line(source, bin_dir, missing):
    env = {"PATH": str(bin_dir)} if missing == "Go" else {"CC": "no-such-compiler"}

    direct = run(bin_dir / "python", "-m", "tools.native", cwd=source, check=False, **env)
    assert direct.returncode != 0
    (message,) = direct.stdout.splitlines()
    assert f"install {missing}" in message

    through_pip = install(bin_dir, source, check=False, **env)
    assert through_pip.returncode != 0
    assert message in through_pip.stdout
    assert "Traceback" not in through_pip.stdout
