"""What matters most under `make test-lowest`, where NumPy is the oldest that we allow."""

import ast
import importlib
import pkgutil
from pathlib import Path

import numpy as np

import tensorwire as tw

#: These import PyTorch or Dask, so `make test-models` and `make test-launchers` cover them.
NEED_EXTRAS = ("tensorwire._torch.", "tensorwire._clusters.hosted.dask_plugins")


def test_every_module_can_be_imported():
    for module in pkgutil.walk_packages(tw.__path__, "tensorwire."):
        if not module.name.endswith("__main__") and not module.name.startswith(NEED_EXTRAS):
            importlib.import_module(module.name)


def test_every_name_that_we_use_is_in_numpy_or_is_asked_for():
    spaces, missing = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft}, []
    for path in Path(tw.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        calls = [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == "hasattr"]
        asked = {getattr(call.args[1], "value", None) for call in calls}
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr not in asked:
                space = spaces.get(ast.unparse(node.value))
                if space is not None and not hasattr(space, node.attr):
                    missing.append(f"{path}:{node.lineno}: {ast.unparse(node)}")
    assert missing == []
