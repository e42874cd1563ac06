"""Leaves Arrow's compute kernels out of the worker.

Arrow's Parquet imports them for one cast, of Arrow arrays, which we never give it. They would be
a third of the binary, and would all be registered whenever a worker starts.
"""

import json
import shutil
from pathlib import Path

from tools.native.toolchain import ROOT, go

_MODULE = "github.com/apache/arrow-go/v18"


def without_compute(folder: Path, env: dict[str, str]) -> Path:
    """Returns a go.mod in `folder` that is ours, but in which Arrow has `_compute` for its own."""
    source = Path(json.loads(go(env, "mod", "download", "-json", _MODULE))["Dir"])
    shutil.rmtree(folder, ignore_errors=True)
    module = folder / "module"
    _link_all_but(source, module, "arrow")
    _link_all_but(source / "arrow", module / "arrow", "compute")
    (module / "arrow" / "compute").symlink_to(Path(__file__).with_name("_compute"))
    shutil.copy(ROOT / "go.sum", folder)
    path = Path(shutil.copy(ROOT / "go.mod", folder))
    # A relative path keeps the checkout's out of the binary.
    go(env, "mod", "edit", f"-replace={_MODULE}=./{module.relative_to(ROOT)}", str(path))
    return path


def _link_all_but(source: Path, target: Path, name: str) -> None:
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.name != name:
            (target / entry.name).symlink_to(entry)
