"""Nested lists, tuples, dicts and dataclasses, taken apart into leaves and put together again.

A *node* is any of those, or an instance of a registered class. Dataclasses and namespaces are
*records*, which have only attributes.
"""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import DTypeError, InvalidArgumentError
from .same import Same
from .tensor import Tensor

#: `None` for a leaf, or else a node's class or `Form`, its keys if it has any, and its children.
Structure: TypeAlias = "tuple[Any, tuple[Any, ...] | None, tuple[Structure, ...]] | None"

_CONTAINERS = (list, tuple, dict)
_PLAIN = frozenset([int, bool, str, bytes, type(None)])
_NUMBERS = frozenset([float, complex])
_LEAVES = frozenset([Tensor, np.ndarray, *_PLAIN, *_NUMBERS])
_TEXT = frozenset([str])


class Recipe(NamedTuple):
    """How the instances of a class are taken apart and made. See `tw.tree.register`."""

    flatten: Callable[[Any], tuple[Any, Any]]
    unflatten: Callable[[Any, Any], Any]


REGISTERED: dict[type, Recipe] = {}


def register(kind: type, recipe: Recipe) -> None:
    """Makes the instances of a class nodes, but not those of its subclasses."""
    if kind in _LEAVES or kind in _CONTAINERS or issubclass(kind, Tensor | np.ndarray | np.generic):
        raise InvalidArgumentError(f"the nesting of {kind.__name__} cannot be changed")
    if kind in REGISTERED:
        raise InvalidArgumentError(f"{kind.__name__} is registered already")
    REGISTERED[kind] = recipe
    _is_node.cache_clear()


class Form:
    """What a node has besides its children, if its class and its keys' values do not say it all.

    The attributes in `names` are its last children, and those in `fixed` are constants.
    """

    __slots__ = ("_key", "fixed", "kind", "names", "own_dict")

    def __init__(
        self, node: Any, keys: object, names: tuple[str, ...], fixed: dict[str, Any]
    ) -> None:
        self.kind, self.names, self.fixed = type(node), names, fixed
        #: Whether its items are its attributes, after `self.__dict__ = self`.
        self.own_dict = isinstance(node, dict) and _dict_of(node) is node
        self._key = self.kind, names, exact(keys), exact(fixed), self.own_dict

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Form and self._key == other._key


def exact(x: Any) -> object:
    """Returns a key for a constant that tells 2 from 2.0 and 0.0 from -0.0, at any depth."""
    kind = type(x)
    if kind in _PLAIN:
        return kind, x
    if kind in _NUMBERS:
        return kind, repr(x)  # which also makes NaN equal itself
    if isinstance(x, np.generic):
        return kind, x.dtype, x.tobytes()
    if kind in (tuple, list, set, frozenset):
        return kind, *map(exact, x)
    if kind is dict:
        return kind, *map(exact, x.items())
    if isinstance(x, Tensor) or not has_equality(kind) or not is_hashable(x):
        return Same(x)
    shown: Any = kind.__repr__
    return kind, x, None if shown is object.__repr__ else repr(x)


def has_equality(kind: type) -> bool:
    """Whether two instances can be equal."""
    method: Any = kind.__eq__
    return method is not object.__eq__


def is_hashable(x: object) -> bool:
    """Whether `x` can be a key."""
    try:
        hash(x)
    except TypeError:
        return False
    return True


def is_array(x: object) -> bool:
    """Returns whether `x` is NumPy's, or another library's array."""
    if isinstance(x, str | bytes | type):
        return False
    return isinstance(x, np.ndarray | np.generic) or any(
        hasattr(x, protocol) for protocol in ("__array__", "__arrow_c_array__")
    )


@functools.lru_cache(maxsize=1024)
def _is_node(kind: type) -> bool:
    return issubclass(kind, _CONTAINERS) or is_record(kind) or kind in REGISTERED


def is_node(x: object) -> bool:
    """Whether `flatten` takes `x` apart."""
    kind: Any = type(x)
    return kind not in _LEAVES and _is_node(kind)


def is_record(kind: type) -> bool:
    """Whether a class is a dataclass or a namespace, and neither a container nor an array."""
    record = hasattr(kind, "__dataclass_fields__") or issubclass(kind, types.SimpleNamespace)
    return record and not issubclass(kind, _CONTAINERS) and not hasattr(kind, "__array__")


def slots_of(kind: type) -> list[str]:
    """Returns the names of the slots that a class and its bases declare."""
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def _dict_of(node: object) -> Any:
    return object.__getattribute__(node, "__dict__") if type(node).__dictoffset__ else None


def attributes_of(node: Any) -> dict[str, Any]:
    """Returns all of a node's state but its items."""
    if type(node) in _CONTAINERS:
        return {}
    own = _dict_of(node)
    found = {} if own is None or own is node else dict(own)
    for name in slots_of(type(node)):
        try:
            found[name] = object.__getattribute__(node, name)
        except AttributeError:
            continue
    if isinstance(node, collections.defaultdict):
        found["default_factory"] = node.default_factory
    return found


def items_of(node: Any) -> tuple[tuple[Any, ...] | None, Iterable[Any]]:
    """Returns a node's keys if it has any, and its items, whatever methods a subclass overrides."""
    if isinstance(node, dict):
        base = _base(type(node))
        return tuple(base.keys(node)), base.values(node)
    return None, _base(type(node)).__iter__(node) if isinstance(node, _CONTAINERS) else ()


def _base(kind: type) -> Any:
    bases = (collections.OrderedDict, *_CONTAINERS, types.SimpleNamespace, object)
    return next(base for base in bases if issubclass(kind, base))


def holds_array(x: object, owner: object = None) -> bool:
    """Whether there is a tensor or an array in `x`, and no way from there back to its owner."""
    pending, seen, found = [x], set(), False
    for each in pending:
        if not is_node(each):
            found = found or isinstance(each, Tensor) or is_array(each)
        elif each is owner:
            return False
        elif id(each) not in seen:
            seen.add(id(each))
            if type(each) in REGISTERED:
                pending += split(each)[2]
            else:
                pending += [*items_of(each)[1], *attributes_of(each).values()]
    return found


def split(node: Any) -> tuple[Any, tuple[Any, ...] | None, Iterable[Any]]:
    """Returns a node's class or `Form`, its keys if it has any, and its children."""
    kind = type(node)
    if kind is tuple or kind is list:
        return kind, None, node
    if kind is dict and _TEXT.issuperset(map(type, node)):
        return kind, tuple(node), node.values()
    if kind in REGISTERED:
        return _split_registered(node)
    if isinstance(node, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__:
        return kind, None, node
    (keys, items), attributes = items_of(node), attributes_of(node)
    fixed = {}
    if isinstance(node, _CONTAINERS):
        fixed = {name: x for name, x in attributes.items() if not holds_array(x, node)}
    names = tuple([name for name in attributes if name not in fixed])
    return Form(node, keys, names, fixed), keys, [*items, *[attributes[name] for name in names]]


def _split_registered(node: Any) -> tuple[Form, tuple[Any, ...] | None, list[Any]]:
    match REGISTERED[type(node)].flatten(node):
        case (Mapping() as children, static):
            keys = tuple(children)
            return Form(node, keys, (), {"static": static}), keys, list(children.values())
        case (list() | tuple() as children, static):
            return Form(node, None, (), {"static": static}), None, list(children)
    raise DTypeError(
        f"the function that flattens a {type(node).__name__} must return a pair: "
        "its children in a list, tuple or dict, and what else it takes to make one"
    )


def join(form: Any, keys: tuple[Any, ...] | None, children: list[Any]) -> Any:
    """Is the inverse of `split`. It calls no constructor, since that may take other arguments."""
    if type(form) is not Form:
        if keys is not None:
            return dict(zip(keys, children, strict=True))
        return children if form is list else tuple.__new__(form, children)
    if form.kind in REGISTERED:
        given = children if keys is None else dict(zip(keys, children, strict=True))
        return REGISTERED[form.kind].unflatten(form.fixed["static"], given)
    count, base = len(children) - len(form.names), _base(form.kind)
    attributes = {**form.fixed, **dict(zip(form.names, children[count:], strict=True))}
    if base is tuple:
        try:
            node = tuple.__new__(form.kind, children[:count])
        except TypeError:  # one that is written in C
            node = form.kind(children[:count])
    else:
        node = base.__new__(form.kind)
    if form.own_dict:
        object.__setattr__(node, "__dict__", node)
    fill(node, keys, children[:count], attributes)
    return node


def fill(
    node: Any, keys: tuple[Any, ...] | None, items: Sequence[Any], attributes: dict[str, Any]
) -> None:
    """Gives a node these attributes and no others, and unless it is a tuple these items."""
    base = _base(type(node))
    if keys is not None:
        base.clear(node)
        for key, item in zip(keys, items, strict=True):
            base.__setitem__(node, key, item)
    elif base is list:
        list.__setitem__(node, slice(None), items)
    own = _dict_of(node)
    for name in attributes_of(node).keys() - attributes.keys():
        object.__delattr__(node, name)
    for name, x in attributes.items():
        if own is None or isinstance(getattr(type(node), name, None), types.MemberDescriptorType):
            object.__setattr__(node, name, x)
        else:
            own[name] = x


def flatten(value: Any, objects: list[Any] | None = None) -> tuple[list[Any], Structure]:
    """Returns the leaves in order, and a hashable record of the nodes.

    `objects` is given for a call's arguments. Then a record that is no mere bundle of arrays is a
    leaf, and the list gains the constants that the structure holds.
    """
    leaves: list[Any] = []
    return leaves, _flatten(value, leaves, objects)


def _flatten(value: Any, leaves: list[Any], objects: list[Any] | None) -> Structure:
    form: Any = type(value)
    if form is tuple or form is list:
        keys, items = None, value
    elif form is dict and not value:
        return dict, (), ()
    elif form is dict or (is_node(value) and (objects is None or not _is_object(value))):
        form, keys, items = split(value)
        if objects is not None and type(form) is Form:
            objects += [form.kind, *form.fixed.values()]
    else:
        leaves.append(value)
        return None
    children: list[Structure] = []
    for item in items:  # this runs at each call of a function, so a leaf costs no frame
        if type(item) in _LEAVES:
            leaves.append(item)
            children.append(None)
        else:
            children.append(_flatten(item, leaves, objects))
    return form, keys, tuple(children)


def _is_object(node: object) -> bool:
    if isinstance(node, _CONTAINERS) or type(node) in REGISTERED:
        return False
    return not (has_equality(type(node)) and holds_array(node))


def nodes(structure: Structure, value: Any) -> list[Any]:
    """Returns the nodes of a value that has this structure, each before its children."""
    if structure is None:
        return []
    pairs = zip(structure[2], split(value)[2], strict=True)
    return [value, *[node for pair in pairs for node in nodes(*pair)]]


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """Is the inverse of `flatten`."""
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    form, keys, children = structure
    items = [next(leaves) if child is None else _unflatten(child, leaves) for child in children]
    return join(form, keys, items)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Returns the same nodes, with a function applied to each leaf."""
    leaves, structure = flatten(value)
    return unflatten(structure, map(function, leaves))


def flatten_like(structure: Structure, value: Any, complaint: str) -> list[Any]:
    """Returns the leaves in the order of a structure. Lists pass for tuples, and keys may move."""
    leaves: list[Any] = []
    if not _match(structure, value, leaves):
        raise InvalidArgumentError(f"{complaint}: {show(structure)} and {show(flatten(value)[1])}")
    return leaves


def _match(structure: Structure, value: Any, leaves: list[Any]) -> bool:
    if structure is None:
        return _flatten(value, leaves, None) is None
    if not is_node(value):
        return False
    form, keys, children = structure
    own_form, own_keys, own_children = split(value)
    items = dict(labelled(own_form, own_keys, list(own_children)))
    wanted = labelled(form, keys, children)
    if _essence(form) != _essence(own_form) or items.keys() != {label for label, _ in wanted}:
        return False
    return all(_match(child, items[label], leaves) for label, child in wanted)


def _essence(form: Any) -> object:
    """Returns what two nodes must share for one to take the other's place."""
    kind = form.kind if type(form) is Form else form
    family = kind if is_record(kind) or kind in REGISTERED else issubclass(kind, dict)
    return family, exact(form.fixed if type(form) is Form else {})


def labelled(
    form: Any, keys: tuple[Any, ...] | None, children: Sequence[Any]
) -> list[tuple[tuple[bool, Any], Any]]:
    """Pairs each child with whether it is an attribute, and its name, key or place."""
    names = form.names if type(form) is Form else ()
    places = range(len(children) - len(names)) if keys is None else keys
    labels = [*[(False, place) for place in places], *[(True, name) for name in names]]
    return list(zip(labels, children, strict=True))


def _public_labels(
    form: Any, keys: tuple[Any, ...] | None, children: Sequence[Any]
) -> list[tuple[Any, Any]]:
    kind = form.kind if type(form) is Form else form
    if keys is None and issubclass(kind, tuple) and kind not in REGISTERED:
        keys = getattr(kind, "_fields", None)
    return [(label, child) for (_, label), child in labelled(form, keys, children)]


def labelled_children(node: Any) -> list[tuple[Any, Any]]:
    """Returns a node's children, each after its key, field name or place."""
    form, keys, children = split(node)
    return _public_labels(form, keys, list(children))


def paths(structure: Structure) -> list[tuple[Any, ...]]:
    """Returns the keys, field names and places that lead to each leaf."""
    if structure is None:
        return [()]
    return [(label, *rest) for label, child in _public_labels(*structure) for rest in paths(child)]


def show(structure: Structure) -> str:
    """Returns text such as `(*, {'w': *})`."""
    if structure is None:
        return "*"
    form, keys, children = structure
    kind, fixed = (form.kind, form.fixed) if type(form) is Form else (form, {})
    parts = [
        f"{label}={show(child)}" if named else f"{label!r}: " * (keys is not None) + show(child)
        for (named, label), child in labelled(form, keys, children)
    ]
    text = ", ".join([*parts, *[f"{name}={x!r}" for name, x in fixed.items()]])
    if is_record(kind) or kind in REGISTERED:
        return f"{kind.__name__}({text})"
    if keys is not None:
        return f"{{{text}}}"
    return f"[{text}]" if issubclass(kind, list) else f"({text})"
