"""Reads the functions that the bridge exports, and the structs that they pass, from the Go source.

Patterns are enough for gofmt's layout, and unlike gopy's type check they take no time. The Go
compiler still checks each signature, because the generated code calls the real function.
"""

import functools
import keyword
import re
from dataclasses import dataclass, field
from pathlib import Path

from tools.native.toolchain import ROOT, BuildError

MODULE = "github.com/tensorwire/tensorwire"

#: The types that gopy passes by value.
_SCALARS = {"int64": "int", "float64": "float", "string": "str", "bool": "bool"}
_SIZES = {True: "Sequence[int | None] | None", False: "tuple[int | None, ...] | None"}

_FUNCTION = re.compile(
    r"(?P<doc>(?:^//.*\n)*)^func (?P<name>[A-Z]\w*)\((?P<params>[^)]*)\)(?P<result>[^{]*)\{"
    r"(?P<guard>\n\tdefer guard\(&err\))?",
    re.MULTILINE,
)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])")


#: By a struct's name, its fields' names and types in Python.
Records = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Function:
    """An exported Go function. A kind is a scalar's Go type, "handle", or for a result "error"."""

    name: str
    #: Each one's name, kind and type in Python.
    params: tuple[tuple[str, str, str], ...]
    #: The kind, which is empty if there is no result, and the type in Python.
    result: str
    returns: str
    records: Records
    doc: str = field(repr=False)


def python_name(go_name: str) -> str:
    """Returns the name in snake case: `RPCStats` is `rpc_stats`, and `DTypeOf` is `dtype_of`."""
    name = _WORD_START.sub("_", go_name).lower()
    return f"{name}_" if keyword.iskeyword(name) else name


def read_functions(package: Path) -> list[Function]:
    """Returns the exported functions of the Go package, sorted by name."""
    functions = [_parse(match, package) for match in _FUNCTION.finditer(_source(package))]
    return sorted(functions, key=lambda function: function.name)


def declarations(package: Path) -> list[str]:
    """Returns the package's imports from this module, exported signatures and exported structs."""
    pattern = rf'"{MODULE}/.*"|^func [A-Z].*|^type [A-Z]\w* struct \{{\n(?:.+\n)*'
    return sorted(set(re.findall(pattern, _source(package), re.MULTILINE)))


def records_of(functions: list[Function]) -> Records:
    """Returns the structs that the functions give to Python."""
    records: Records = {}
    for name, fields in (pair for function in functions for pair in function.records.items()):
        if records.setdefault(name, fields) != fields:
            raise BuildError(f"the bridge returns two structs that are named {name}")
    return records


def render_stub(functions: list[Function]) -> str:
    """Returns the part of the extension module's `.pyi` that describes the Go functions."""
    lines = ["", "# Code generated from the Go package pybridge. DO NOT EDIT."]
    for name, fields in records_of(functions).items():
        lines += ["", f"class {name}(NamedTuple):"]
        for member, kind in fields.items():
            hides = "  # type: ignore[assignment]" if hasattr(tuple, member) else ""
            lines.append(f"    {member}: {kind}{hides}")
    for function in functions:
        params = [f"{python_name(name)}: {kind}" for name, _, kind in function.params]
        signature = ", ".join([*params, "/"] if params else [])
        doc = function.doc.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\n    ")
        lines += ["", f"def {python_name(function.name)}({signature}) -> {function.returns}:"]
        lines += [f'    """{doc}"""' if doc else "    ..."]
    return "\n".join(lines) + "\n"


@functools.cache
def _source(package: Path) -> str:
    paths = [path for path in sorted(package.glob("*.go")) if not path.name.endswith("_test.go")]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _declared(text: str) -> list[tuple[str, str]]:
    """Returns the names and types in `a, b int64, c bool`. A lone word gets no type."""
    pairs: list[tuple[str, str]] = []
    kind = ""
    for part in reversed(re.sub(r"//.*|`.*`", "", text).split(",")):
        if words := part.split(maxsplit=1):
            kind = words[1].strip() if len(words) == 2 else kind
            pairs.insert(0, (words[0], kind))
    return pairs


def _definition(name: str, package: Path) -> tuple[str, Path]:
    """Returns what a named type is defined as, and in which package."""
    qualifier, _, name = name.rpartition(".")
    if qualifier and (path := re.search(rf'"{MODULE}/((?:.*/)?{qualifier})"', _source(package))):
        package = ROOT / path[1]
    pattern = rf"^type {re.escape(name)} (struct \{{\n.*?^\}}|\S+)"
    if not (found := re.search(pattern, _source(package), re.MULTILINE | re.DOTALL)):
        raise ValueError(f"it has a parameter or a result of the type `{name}`")
    return found[1], package


def _fields(struct: str, package: Path, records: Records | None) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, kind in (pair for line in struct.splitlines()[1:-1] for pair in _declared(line)):
        if not kind:  # it is embedded
            fields |= _fields(*_definition(name, package), records)
        elif name[0].isupper():
            optional = " | None" if kind.startswith("*") else ""
            fields[python_name(name)] = _python_type(kind, package, records) + optional
    return fields


def _python_type(kind: str, package: Path, records: Records | None) -> str:
    """Follows values.go. For a result it adds to `records`, which for a parameter is None."""
    if kind in _SCALARS or re.fullmatch(r"u?int\d*", kind):
        return _SCALARS.get(kind, "int")
    if kind in ("[]byte", "tensor.Shape"):
        return "bytes" if kind == "[]byte" else _SIZES[records is None]
    if match := re.fullmatch(r"(\[\d*\]|map\[string\]|\*)(.+)", kind):
        inner = _python_type(match[2], package, records)
        if records is None:
            if match[1] != "[]":
                raise ValueError(f"it has a parameter of the type `{kind}`")
            return f"Sequence[{inner}]"
        forms = {"*": inner, "map[string]": f"dict[str, {inner}]", "[]": f"tuple[{inner}, ...]"}
        return forms.get(match[1]) or f"tuple[{', '.join([inner] * int(match[1][1:-1]))}]"
    definition, package = _definition(kind, package)
    if not definition.startswith("struct"):
        return _python_type(definition, package, records)
    fields, name = _fields(definition, package, records), kind.rpartition(".")[2]
    if records is None:
        return f"tuple[{', '.join(fields.values())}]"
    records[name] = fields
    return name


def _kind(kind: str, package: Path) -> str:
    if kind in _SCALARS:
        return kind
    defined = kind if kind.startswith(("[]", "map", "*")) else _definition(kind, package)[0]
    if not defined.startswith(("[]", "map", "*", "struct")):
        raise ValueError(f"`{kind}` should be one of {', '.join(_SCALARS)}")
    return "handle"


def _parse(match: re.Match[str], package: Path) -> Function:
    results = [kind or name for name, kind in _declared(match["result"].strip(" ()"))]
    result, returns = "", "None"
    records: Records = {}
    try:
        if results[-1:] == ["error"]:
            result = results.pop()
            if not match["guard"]:
                raise ValueError("it must start with `defer guard(&err)`")
        if len(results) > 1:
            raise ValueError("it may return at most one value, and an error")
        if results:
            result, returns = _kind(results[0], package), _python_type(results[0], package, records)
        params = [
            (name, _kind(kind, package), _python_type(kind, package, None))
            for name, kind in _declared(match["params"])
        ]
    except ValueError as error:
        raise BuildError(f"pybridge.{match['name']} cannot be exported: {error}") from None
    doc = "\n".join(
        line[3:] for line in match["doc"].splitlines() if line == "//" or line.startswith("// ")
    )
    return Function(match["name"], tuple(params), result, returns, records, doc.strip())
