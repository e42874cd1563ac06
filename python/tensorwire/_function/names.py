"""What a piece of code names, and whose code is read at all."""

from __future__ import annotations

import collections
import dis
import functools
import os
import sys
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import NamedTuple

from .._core.sites import is_users, is_users_file

_INSTALLED = f"-packages{os.sep}"
_OURS = __name__.partition(".")[0]
#: With one of these, code can read attributes that it does not spell out.
_REFLECTION = frozenset(
    [
        "__dict__",
        "__getattribute__",
        "asdict",
        "astuple",
        "attrgetter",
        "dir",
        "methodcaller",
        "vars",
    ]
)
CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")


class Names(NamedTuple):
    """The names in a function's code and in the code nested in it."""

    globals: tuple[str, ...]
    attributes: frozenset[str]
    modules: tuple[str, ...]
    #: Whether it may read any attribute.
    reflects: bool
    #: The global and closure variables that it only appends to, and those that it only adds to.
    logs: frozenset[str]
    counters: frozenset[str]
    #: The variables of which it takes `.random`, as in `np.random`.
    randoms: frozenset[str]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Reads a function's code."""
    variables: dict[str, None] = {}
    modules: dict[str, None] = {}
    attributes: set[str] = set()
    randoms: set[str] = set()
    loads, appends, additions = (collections.Counter[str]() for _ in range(3))
    reflects, pending = False, [code]
    for each in pending:
        pending += [x for x in each.co_consts if isinstance(x, CodeType)]
        attributes.update(*map(_words, each.co_consts))
        steps = [i for i in dis.get_instructions(each) if i.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            kind, name = step.opname, step.argval
            if kind in _ATTRIBUTE_LOADS or (
                kind in ("STORE_ATTR", "DELETE_ATTR") and each.co_name not in CONSTRUCTORS
            ):
                attributes.add(name)
            elif kind == "IMPORT_NAME":
                modules["." * steps[at - 2].argval + name] = None
            elif kind == "MATCH_CLASS":
                reflects = True
            elif kind.endswith(("_GLOBAL", "_GLOBALS", "_DEREF")) or kind == "LOAD_NAME":
                if not kind.endswith("_DEREF"):
                    variables[name] = None
                if not kind.startswith("LOAD"):
                    additions[name] += _is_augmented(steps[at - 1])
                    continue
                after = steps[at + 1 : at + 8]
                loads[name] += 1
                appends[name] += _is_append(after[0])
                additions[name] += [i.opname for i in after[1:3]] == ["COPY", "COPY"]
                if after[0].argval == "random":
                    randoms.add(name)
                reflects |= name in ("getattr", "hasattr") and not _spells_name(after)
    return Names(
        tuple(variables),
        frozenset(attributes),
        tuple(modules),
        reflects or not _REFLECTION.isdisjoint([*attributes, *variables]),
        frozenset(name for name, count in loads.items() if count == appends[name]),
        frozenset(name for name, count in loads.items() if count == additions[name]),
        frozenset(randoms),
    )


def _words(constant: object) -> list[str]:
    """Returns the attributes that a constant may name, as in `getattr(x, "w")`."""
    if isinstance(constant, tuple | frozenset):
        return [word for item in constant for word in _words(item)]
    if isinstance(constant, str) and constant.isidentifier() and constant not in _REFLECTION:
        return [constant]
    return []


def _is_append(step: dis.Instruction) -> bool:
    return step.opname in _ATTRIBUTE_LOADS and step.argval in ("add", "append", "extend")


def _is_augmented(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_OP" and step.argrepr.endswith("=")


def _spells_name(after: Sequence[dis.Instruction]) -> bool:
    """Whether the instructions after `getattr` are those of `getattr(a.b, "c"`."""
    rest = [i for i in after[1:] if i.opname != "LOAD_ATTR"]
    if len(rest) < 2 or rest[0].opname != "LOAD_CONST" or not isinstance(rest[0].argval, str):
        return False
    ends = ("PRECALL", "CALL")
    return rest[1].opname in ends or (
        rest[1].opname.startswith("LOAD") and len(rest) > 2 and rest[2].opname in ends
    )


def is_read(code: CodeType, module: object, home: str) -> bool:
    """Whether code in the module of that name is the user's, and not a library's.

    An installed package counts as the user's if it is `home` or is built on Tensorwire.
    """
    return is_users(code) and (_INSTALLED not in code.co_filename or _is_ours(module, home))


@functools.lru_cache(maxsize=1024)
def is_read_module(name: object, home: str) -> bool:
    """Is `is_read` for all of a module."""
    module = sys.modules.get(name) if isinstance(name, str) else None
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(file, str):
        return package_of(name) not in (*sys.stdlib_module_names, _OURS, "numpy")
    if package_of(name) in sys.stdlib_module_names and file.endswith(".so"):
        return False
    return is_users_file(file) and (_INSTALLED not in file or _is_ours(name, home))


def package_of(module: object) -> str:
    """Returns the first part of a module's name."""
    return str(module).partition(".")[0]


def is_tensorwires(kind: type) -> bool:
    """Whether a class is one of this package's."""
    return package_of(kind.__module__) == _OURS


def _is_ours(module: object, home: str) -> bool:
    package = package_of(module)
    return package == home or _uses_tensorwire(package, len(sys.modules))


@functools.lru_cache(maxsize=256)
def _uses_tensorwire(package: str, _modules_loaded: int) -> bool:
    for name, module in list(sys.modules.items()):
        if package_of(name) == package and type(module) is ModuleType:
            for x in list(vars(module).values()):
                if type(x) is ModuleType and package_of(x.__name__) == _OURS:
                    return True
                if type(x) in (type, type(is_read)) and package_of(x.__module__) == _OURS:
                    return True
    return False
