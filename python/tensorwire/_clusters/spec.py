"""Reading cluster specs in the forms that people write them."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..errors import DTypeError, InvalidArgumentError, NotFoundError

Spec: TypeAlias = str | os.PathLike[str] | Sequence[str] | Mapping[str, Any]

_ADDRESS = re.compile(r"(\[[0-9A-Za-z:.%]+\]|[\w.-]+)\s*:\s*([0-9]{1,5})")
# In a TF_CONFIG, a task of these jobs is the program that reads it, and no worker.
_CLIENT_JOBS = ("chief", "master", "coordinator", "client", "evaluator")
_MAX_PORT = 65535


class Task(NamedTuple):
    """A worker's name in a cluster, and its address."""

    job: str
    number: int
    address: str


def parse_address(text: object) -> str:
    """Returns `host:port`, without a scheme or spaces."""
    if not isinstance(text, str):
        raise InvalidArgumentError(f"a worker's address is text like 'host:port', not {text!r}")
    bare = re.sub(r"^(grpc|tcp)://", "", text.strip(), flags=re.IGNORECASE).rstrip("/")
    match = _ADDRESS.fullmatch(bare)
    if match is None or not 0 < int(match[2]) <= _MAX_PORT:
        raise InvalidArgumentError(
            f"{text!r} is not an address: write host:port or [IPv6]:port, "
            f"with a port from 1 to {_MAX_PORT}"
        )
    return f"{match[1]}:{int(match[2])}"


def parse_spec(spec: Spec | None) -> list[Task]:
    """Returns a spec's tasks in its order. `None` reads the environment."""
    if spec is None:
        for variable in ("TENSORWIRE_CLUSTER", "TF_CONFIG"):
            if text := os.environ.get(variable, "").strip():
                try:
                    return parse_spec(text)
                except InvalidArgumentError as error:
                    raise InvalidArgumentError(f"{variable}: {error}") from None
        raise InvalidArgumentError(
            "no cluster is named: pass a spec, or set TENSORWIRE_CLUSTER or TF_CONFIG"
        )
    tasks = _tasks(_load(spec))
    if not tasks:
        raise InvalidArgumentError("the cluster spec lists no worker")
    addresses = [task.address for task in tasks]
    for address in addresses:
        if addresses.count(address) > 1:
            raise InvalidArgumentError(f"the cluster spec lists {address} twice")
    return tasks


def _load(spec: object) -> object:
    if isinstance(spec, os.PathLike):
        return _read_file(os.fspath(spec))
    if isinstance(spec, str):
        text = spec.lstrip("\ufeff").strip()
        if os.path.isfile(text) or (text.endswith(".json") and not text.startswith(("{", "["))):
            return _read_file(text)
        return _parse(text, "the cluster spec")
    return spec.as_dict() if hasattr(spec, "as_dict") else spec  # as TensorFlow's ClusterSpec has


def _read_file(path: str) -> object:
    try:
        with open(path, "rb") as file:
            return _parse(file.read(), path)
    except FileNotFoundError:
        raise NotFoundError(f"the cluster spec {path} does not exist") from None
    except (OSError, UnicodeError) as error:
        raise InvalidArgumentError(f"cannot read the cluster spec {path}: {error}") from None


class _Decoder(json.JSONDecoder):
    """Reads JSON, or else addresses with comments."""

    def decode(self, s: str, *_: Any) -> object:
        listing = re.sub(r"#[^\r\n]*", "", s.strip())
        is_json = re.search(r'["{]|\A\[(?![0-9A-Fa-f:]*:[^"]*\]:)', listing)
        return super().decode(s.strip()) if is_json else listing


def _parse(content: str | bytes, source: str) -> object:
    try:  # It takes bytes in UTF-8, UTF-16 or UTF-32.
        return json.loads(content, cls=_Decoder, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidArgumentError(f"{source} is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    keys = [key for key, _ in pairs]
    for key in keys:
        if keys.count(key) > 1:
            raise InvalidArgumentError(f"the cluster spec has the key {key!r} twice")
    return dict(pairs)


def _tasks(spec: object) -> list[Task]:
    if not isinstance(spec, Mapping):
        return _job("worker", spec)
    own = None
    if isinstance(jobs := spec.get("cluster"), Mapping):
        spec, own = jobs, _client_task(spec.get("task"), jobs)
    tasks = [task for job, members in spec.items() for task in _job(str(job).strip(), members)]
    return [task for task in tasks if (task.job.lower(), task.number) != own]


def _client_task(task: object, jobs: Mapping[str, object]) -> tuple[str, int] | None:
    """Returns the task that a TF_CONFIG says this program is, unless a worker serves there."""
    if not isinstance(task, Mapping) or not (job := str(task.get("type") or "").strip().lower()):
        return None
    if job in _CLIENT_JOBS:
        return job, _task_number(task.get("index", 0))
    if job not in (str(name).strip().lower() for name in jobs):
        raise InvalidArgumentError(f"the task's type {task['type']!r} is not a job of the cluster")
    return None


def _job(job: str, members: object) -> list[Task]:
    if isinstance(members, str):
        members = [item for item in re.split(r"[,;\s]+", re.sub(r" *: *", ":", members)) if item]
    if isinstance(members, Mapping):
        numbered = [(_task_number(key), address) for key, address in members.items()]
        if len(dict(numbered)) < len(numbered):
            raise InvalidArgumentError(f"job {job!r} has a task number twice")
        numbered.sort(key=lambda entry: entry[0])
    elif isinstance(members, list | tuple):
        numbered = list(enumerate(members))
    else:
        raise DTypeError(f"job {job!r} must be a list of addresses, not {members!r}")
    return [Task(job, number, parse_address(address)) for number, address in numbered]


def _task_number(key: object) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9})(\.0)?", str(key).strip())):
        raise InvalidArgumentError(f"{key!r} is not a task number")
    return int(match[1])
