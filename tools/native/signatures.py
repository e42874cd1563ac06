"""Reads the functions that the bridge exports from its Go source.

Patterns are enough for gofmt's layout, and unlike gopy's type check they take no time. The Go
compiler still checks each signature, because the generated code calls the real function.
"""

import keyword
import re
from dataclasses import dataclass, field
from pathlib import Path

from tools.native.toolchain import BuildError

_PYTHON_TYPES = {"int64": "int", "float64": "float", "string": "str", "bool": "bool"}

_FUNCTION = re.compile(
    r"(?P<doc>(?:^//.*\n)*)^func (?P<name>[A-Z]\w*)\((?P<params>[^)]*)\)(?P<result>[^{]*)\{",
    re.MULTILINE,
)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])")


@dataclass(frozen=True)
class Function:
    """An exported Go function. Types have their Go names; `result` is empty if there is none."""

    name: str
    params: tuple[tuple[str, str], ...]
    result: str
    doc: str = field(repr=False)


def python_name(go_name: str) -> str:
    """Returns the name in snake case: `RPCStats` is `rpc_stats`, and `DTypeOf` is `dtype_of`."""
    name = _WORD_START.sub("_", go_name).lower()
    return f"{name}_" if keyword.iskeyword(name) else name


def read_functions(package: Path) -> list[Function]:
    """Returns the exported functions of the Go package, sorted by name."""
    functions = {}
    for path in sorted(package.glob("*.go")):
        if not path.name.endswith("_test.go"):
            for match in _FUNCTION.finditer(path.read_text(encoding="utf-8")):
                functions[match["name"]] = _parse(match)
    return [functions[name] for name in sorted(functions)]


def render_stub(functions: list[Function]) -> str:
    """Returns the part of the extension module's `.pyi` that describes the Go functions."""
    lines = ["", "# Code generated from the Go package pybridge. DO NOT EDIT."]
    for function in functions:
        params = [f"{python_name(name)}: {_PYTHON_TYPES[kind]}" for name, kind in function.params]
        signature = ", ".join([*params, "/"] if params else [])
        result = _PYTHON_TYPES.get(function.result, "None")
        doc = function.doc.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\n    ")
        lines += ["", f"def {python_name(function.name)}({signature}) -> {result}:"]
        lines += [f'    """{doc}"""' if doc else "    ..."]
    return "\n".join(lines) + "\n"


def _parse(match: re.Match[str]) -> Function:
    params: list[tuple[str, str]] = []
    kind = ""
    # In `a, b int64` a name without a type takes the next one, so read from the right.
    for param in reversed(re.sub(r"//.*", "", match["params"]).split(",")):
        if words := param.split(maxsplit=1):
            kind = words[1].strip() if len(words) == 2 else kind
            params.insert(0, (words[0], kind))
    results = match["result"].strip(" ()")
    result = results.split()[-1] if results else ""
    kinds = {kind for _, kind in params} | ({result} if result else set())
    if "," in results or not kinds <= _PYTHON_TYPES.keys():
        raise BuildError(
            f"pybridge.{match['name']} cannot be exported: it may take named parameters of type "
            f"{', '.join(_PYTHON_TYPES)}, and return at most one such value"
        )
    doc = "\n".join(
        line[3:] for line in match["doc"].splitlines() if line == "//" or line.startswith("// ")
    )
    return Function(match["name"], tuple(params), result, doc.strip())
