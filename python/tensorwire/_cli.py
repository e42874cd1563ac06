"""The `tensorwire` command, which hands the process over to the bundled Go binary."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

OPENBLAS_VARIABLE = "TENSORWIRE_OPENBLAS"
CUDA_VARIABLE = "TENSORWIRE_CUDA_PATH"


def binary_path() -> Path:
    """Returns the path of the worker binary, or raises FileNotFoundError if it was not built."""
    path = Path(__file__).parent / "bin" / "tensorwire"
    if not path.is_file():
        raise FileNotFoundError(
            f"the worker binary {path} is missing: reinstall tensorwire, "
            "or run `make build` in a checkout"
        )
    return path


def openblas_path() -> Path | None:
    """Returns the shared library of scipy-openblas32, if that package is installed.

    The package is not imported, because that would load the library and start its threads.
    """
    spec = importlib.util.find_spec("scipy_openblas32")
    if spec is None or spec.origin is None:
        return None
    libraries = Path(spec.origin).with_name("lib").glob("libscipy_openblas*")
    return min((path for path in libraries if path.suffix in (".so", ".dylib")), default=None)


def cuda_folders() -> list[str]:
    """Returns the folders of packages that may hold the CUDA plugin or NVIDIA's libraries."""
    return [
        folder
        for folder in sys.path
        if os.path.isabs(folder)
        and any(os.path.isdir(os.path.join(folder, name)) for name in ("jax_plugins", "nvidia"))
    ]


def worker_environment() -> dict[str, str]:
    """Returns a copy of the environment that tells a worker where libraries are, unless set."""
    env = dict(os.environ)
    if OPENBLAS_VARIABLE not in env and (library := openblas_path()) is not None:
        env[OPENBLAS_VARIABLE] = str(library)
    env.setdefault(CUDA_VARIABLE, os.pathsep.join(cuda_folders()))
    return env


def main() -> NoReturn:
    """Replaces this process with the binary, so that no Python stays behind in a worker."""
    # Python ignores these signals, and exec would pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(binary_path(), ["tensorwire", *sys.argv[1:]], worker_environment())
    except OSError as error:
        sys.exit(f"tensorwire: {error}")
