"""What the launchers share: checking options, and making credentials for other hosts."""

import functools
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._cli import binary_path
from .._core.process import last_will
from .._core.sizes import count_option
from ..errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnauthenticatedError,
)
from .connection import Teardown

#: Checks an option that is a number of workers or devices.
count = functools.partial(count_option, most=1024)
# A GPU's driver has to start, and its libraries are gigabytes on what may be a network's disk.
_PLUGIN_WAIT = 120.0
_CREDENTIAL_FILES = {"token": "token", "cert": "cert.pem", "key": "key.pem"}


def words(name: str, value: str | Sequence[str]) -> list[str]:
    """Returns an option that is a program's arguments: a list, or text split as by a shell."""
    try:
        return shlex.split(value) if isinstance(value, str) else [os.fspath(x) for x in value]
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{name} must be a list of arguments: {error}") from None


def program(name: str, launcher: str) -> str:
    """Returns the path of a program that a launcher needs, or raises."""
    if (path := shutil.which(name)) is None:
        raise NotFoundError(f"{launcher} needs the program {name}, which is not on PATH")
    return path


def worker_options(
    devices: int,
    memory_limit: int | str | None,
    data_dir: str | os.PathLike[str] | None,
    spill_dir: str | os.PathLike[str] | None,
    accelerator: str | os.PathLike[str] | None,
    accelerator_memory_limit: int | str | None,
) -> list[str]:
    """Returns the arguments of `tensorwire worker` that every launcher passes."""
    options = ["--launched", f"--devices={count('devices_per_worker', devices)}"]
    if memory_limit is not None:
        options.append(f"--memory-limit={memory_limit or 'zero'}")
    if data_dir is not None:
        options.append(f"--data-dir={os.fspath(data_dir)}")
    if spill_dir is not None:
        options.append(f"--spill-dir={os.fspath(spill_dir) or '.'}")
    return options + _accelerator_options(accelerator, accelerator_memory_limit)


def _accelerator_options(
    accelerator: str | os.PathLike[str] | None, memory_limit: int | str | None
) -> list[str]:
    """Returns the arguments that give a worker accelerators."""
    if accelerator is None:
        if memory_limit is not None:
            raise InvalidArgumentError("accelerator_memory_limit needs an accelerator")
        return []
    if not isinstance(accelerator, str | os.PathLike) or not accelerator:
        raise InvalidArgumentError(
            f'accelerator must be "cuda" or the path of a PJRT plugin, not {accelerator!r}'
        )
    options = [f"--accelerator={os.fspath(accelerator)}"]
    if memory_limit is not None:
        options.append(f"--accelerator-memory-limit={memory_limit or 'zero'}")
    return options


def share_of_gpus(hosts: Sequence[str], worker: int) -> list[str]:
    """Returns the arguments by which a worker takes its share, given each worker's host."""
    host = hosts[worker]
    return [
        f"--place-on-host={hosts[:worker].count(host)}",
        f"--workers-on-host={hosts.count(host)}",
    ]


def start_time(timeout: float, accelerator: object) -> float:
    """Returns how long a worker may take to start."""
    return timeout if accelerator is None else timeout + _PLUGIN_WAIT


def remote_credentials(
    directory: str | os.PathLike[str] | None, teardown: Teardown
) -> tuple[str, bytes]:
    """Returns a credentials directory, and the line of input for a worker with `--credentials=-`.

    Without a directory it makes one, which lasts as long as the cluster and this process.
    """
    if directory is None:
        directory = tempfile.mkdtemp(prefix="tensorwire-")
        teardown.steps.append(last_will("rm", "-rf", "--", directory).stop)
        command = [str(binary_path()), "credentials", directory]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise FailedPreconditionError(f"cannot make credentials: {done.stderr.strip()}")
    try:
        files = {
            key: Path(directory, name).read_text("utf-8-sig").strip()
            for key, name in _CREDENTIAL_FILES.items()
        }
    except (OSError, UnicodeError) as error:
        raise UnauthenticatedError(
            f"cannot read credentials with TLS: {error}; `tensorwire credentials DIR` makes them"
        ) from None
    return os.fspath(directory), json.dumps(files).encode() + b"\n"


def join_address(host: str, port: int | str) -> str:
    """Returns `host:port`, with an IPv6 host in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
