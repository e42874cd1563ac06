"""The package's modules import one way, inside functions too. See docs/architecture.md."""

import ast
import graphlib
import math
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1] / "python"


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in (ROOT / "tensorwire").rglob("*.py")}


def nodes_that_run(node):
    """Leaves out what only a type checker reads."""
    typing_only = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if typing_only else ast.iter_child_nodes(node):
        yield child
        yield from nodes_that_run(child)


def imports_of(module):
    path = MODULES[module]
    package = path.relative_to(ROOT).parent.parts
    found = set()
    for node in nodes_that_run(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            source = ".".join([*start, *filter(None, [node.module])])
            for alias in node.names:
                inner = f"{source}.{alias.name}"
                found.add(inner if inner in MODULES or alias.name == "_bridge" else source)
    return found & set(MODULES)


IMPORTS = {module: imports_of(module) for module in MODULES}


def test_no_module_imports_itself_by_way_of_others():
    graphlib.TopologicalSorter(IMPORTS).prepare()


#: Each imports only those before it.
LAYERS = """
    errors _cli __main__ _core tree _views _values _array _linalg fft linalg random _files _display
    _function _batching _autodiff _namespace _ufuncs _numpy nn optim _methods _torch _clusters
    testing numpy
"""


def layer_of(module):
    return LAYERS.split().index(module.split(".")[1]) if "." in module else math.inf


def test_each_layer_imports_only_those_below_it():
    upward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others
        if layer_of(other) > layer_of(module)
    ]
    assert upward == []
