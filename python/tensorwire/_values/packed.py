"""Packed values: one handle for tensors or variables on several devices."""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Sequence
from time import monotonic
from typing import Any, Self, TypeVar

from .. import _bridge
from .._core.convert import TensorLike, as_tensor
from .._core.device import Device, DeviceLike
from .._core.dispatch import HERE, apply, apply_many
from .._core.dtypes import WEAK, DType
from .._core.interrupts import finalize
from .._core.op import COPY, Op
from .._core.parts import WHOLE, Part, check_fits, overwrite, update_in_steps
from .._core.picking import without_extra_axes
from .._core.scope import as_device, current_scope
from .._core.scope import device as device_scope
from .._core.scope import device as on_device
from .._core.sizes import known_size, one_axis
from .._core.tensor import Tensor
from .._core.updates import UNFINISHED, before_writing
from ..errors import DTypeError, InvalidArgumentError
from .equality import Equality
from .rehearsal import rehearse
from .replicas import are_equal, reconcile, stored_are_equal, write_each
from .variable import Variable, read_variables

Shape = tuple[int | None, ...]
_Function = TypeVar("_Function", bound=Callable[..., Any])

#: The equalities of published packed variables, by each member's identity.
_PUBLISHED: dict[str, weakref.ref[Equality]] = {}


class Composite(Tensor):
    """What packed tensors and packed variables have in common."""

    __slots__ = ()
    _packed = True
    #: Plain values of one dtype and rank, on distinct devices. Tensors among them are private.
    _members: Sequence[Tensor]

    @property
    def replicated(self) -> bool:
        """Whether the members are known to be equal."""
        raise NotImplementedError

    @property
    def _surely_replicated(self) -> bool:
        """Is `replicated`, but false where that would have to ask the workers."""
        return self.replicated

    @property
    def devices(self) -> list[Device]:
        """Where the members are."""
        return [member.device for member in self._members]

    @property
    def dtype(self) -> DType:
        """The members' element type."""
        return self._members[0].dtype

    @property
    def device(self) -> Device:
        """Inside `tw.device(d)`, `d`. Elsewhere a packed value has `devices` instead."""
        scoped = current_scope().device
        if scoped is None:
            raise _NoDeviceError(f"a packed value has no one device, but is on {_list(self)}")
        return self._on(scoped).device

    @staticmethod
    def _new_variable() -> Variable:
        """Returns the object that `Variable(self)` initialises."""
        return object.__new__(PackedVariable)

    def _on(self, device: Device) -> Tensor:
        for member in self._members:
            if member.device == device:
                return member
        raise InvalidArgumentError(
            f"the packed value has no member on {device}; it is on {_list(self)}"
        )

    def _meant(self) -> Sequence[Tensor]:
        """Returns the members, or in a device scope the one there."""
        scoped = current_scope().device
        return self._members if scoped is None else [self._on(scoped)]

    @property
    def _static_shape(self) -> Shape:
        return common_shape([member._static_shape for member in self._meant()])

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes, with `None` for those that differ among the members."""
        return common_shape([member.shape for member in self._meant()])

    @property
    def ndim(self) -> int:
        """The members' number of dimensions."""
        return self._members[0].ndim

    def _is_on(self, device: Device) -> bool:
        return False

    def _single(self, near: Device) -> Tensor:
        if current_scope().device is not None:
            return self._meant()[0]
        if not self.replicated:
            raise InvalidArgumentError(
                "the members of this packed value may differ, so it has no one value; take them "
                "with tw.unpack, join them with tw.all_gather, or combine them with tw.all_reduce"
            )
        return self._on(near) if near in self.devices else self._members[0]

    def _concrete(self) -> Tensor:
        return self._single(as_device("cpu"))._concrete()

    def _to_members(self) -> tuple[list[Tensor], str]:
        return list(self._members), "replicated" if self.replicated else "packed"

    def _apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        if any(isinstance(x, Variable) for x in inputs):
            return apply_many(op, *read_variables(inputs), device=device)
        return apply_to_members(op, inputs, device)

    def is_ready(self) -> bool:
        """Returns whether every member is ready."""
        return all(member.is_ready() for member in self._meant())

    def wait(self, timeout: float | None = None) -> Self:
        """Returns this once every member is computed, or raises the first member's error."""
        first, *others = self._meant()
        start = monotonic()
        first.wait(timeout)
        for member in others:
            member.wait(None if timeout is None else max(timeout - (monotonic() - start), 0))
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        for member in self._meant():
            yield from member.__await__()
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._concrete().__array__(dtype, copy)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._concrete().__arrow_c_array__(requested_schema)


class _NoDeviceError(InvalidArgumentError, AttributeError):
    """Lets `hasattr` and `getattr` with a default work."""


def _list(p: Composite) -> str:
    return ", ".join(map(str, p.devices))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """Returns the sizes that shapes of one rank agree on, and `None` for the others."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    return tuple(each[0] if len(set(each)) == 1 else None for each in zip(*shapes, strict=True))


class Packed(Composite):
    """Tensors on several devices. An op on it runs on each member."""

    __slots__ = ("_members", "_replicated")

    def __init__(self, members: Iterable[Tensor], *, replicated: bool = False) -> None:
        """Takes over plain tensors that no one else holds, without checking them."""
        self._members, self._replicated = tuple(members), replicated

    @property
    def replicated(self) -> bool:
        """Whether the members are known to be equal."""
        return self._replicated

    @property
    def _is_scalar(self) -> bool:
        # In a scope, `+=` is meant for the member there.
        return not (self._zero_d or self.ndim) and current_scope().device is None

    def _rebind(self, value: Tensor) -> None:
        value = value._value()
        members, pieces = self._meant(), _pieces(value, self)
        agree = len(members) == len(self._members) and _is_uniform(value)
        self._write_each(members, lambda i: overwrite(members[i], pieces[i]), agree)

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        inputs = read_variables([*part.indices, value])
        plainly = current_scope().interpreter is None and (part is not WHOLE or combine is not None)
        if not plainly or _may_fail_unevenly([self, *inputs]):
            return update_in_steps(self, part, value, combine)
        members, shares = self._meant(), _shares(part, inputs, self)
        everywhere = len(members) == len(self._members)
        agree = self._replicated and everywhere and all(map(_is_uniform, inputs))
        return self._write_each(members, lambda i: members[i]._update(*shares[i], combine), agree)

    def _write_each(
        self, members: Sequence[Tensor], write: Callable[[int], object], agree: bool
    ) -> None:
        note = functools.partial(setattr, self, "_replicated")
        try:
            _bridge.written(self)
            write_each(members, write, note, before=self._replicated, after=agree)
        finally:
            _bridge.written(self)

    def clear_error(self) -> None:
        """Forgets the members' failed writes, after which they may differ."""
        self._write_each(self._members, lambda i: self._members[i].clear_error(), False)


class PackedVariable(Composite, Variable):
    """Variables on several devices. A read or a write goes to each member."""

    __slots__ = ("_members",)
    _members: Sequence[Variable]

    def __init__(self, value: TensorLike, *, device: None = None) -> None:
        value = as_tensor(value)._value()
        assert isinstance(value, Composite)  # Variable.__new__ saw to that
        if isinstance(value, Variable):
            value = value.read()
            assert isinstance(value, Composite)
        self._join([Variable(m, device=m.device) for m in value._members], value.replicated)

    def _join(self, members: Sequence[Variable], replicated: bool | None) -> Self:
        """With `None`, the members belong to others, which may write to them at any time."""
        owner = next(filter(None, [member.device._owner for member in members]), None)
        lock = threading.RLock() if owner is None else owner.order
        self._members, self._equality = tuple(members), Equality(bool(replicated), lock)
        if replicated is not None:
            for member in members:
                member._equality = self._equality
        return self

    @property
    def _owns_members(self) -> bool:
        return self._members[0]._equality is self._equality

    @property
    def replicated(self) -> bool:
        """Whether the members are known to be equal. If it is published, they are compared."""
        return self._owns_members and self._equality.get()

    @property
    def _surely_replicated(self) -> bool:
        return self._equality.check is None and self.replicated

    def _single(self, near: Device) -> Tensor:
        if self._equality.check is not None and current_scope().device is None:
            return self.read()._single(near)
        return super()._single(near)

    def read(self) -> Tensor:
        """Returns a packed snapshot."""
        if current_scope().device is not None:
            return self._single(HERE).read()  # type: ignore[attr-defined, no-any-return]
        return self._read_each(Variable.read)

    def _read_part(self, part: Part) -> Tensor:
        if current_scope().device is not None:
            return self._single(HERE)._read_part(part)
        return self._read_each(lambda member: member._read_part(part))

    def _read_each(self, read: Callable[[Variable], Tensor]) -> Tensor:
        equality = self._equality
        with equality.lock:
            values = [read(member) for member in self._members]
            agree = self._owns_members and equality.expected()
        if agree and equality.check is not None and current_scope().trace is None:
            agree = are_equal(values)
        return Packed(values, replicated=agree)

    def _write(self, write: Op, value: TensorLike) -> Self:
        if type(value) not in WEAK:
            value = as_tensor(value)._value()
            value = value.read() if isinstance(value, Variable) else value
        members: Sequence[Any] = self._meant()
        pieces = _pieces(value, self)
        # Nothing is written unless every member can take its piece.
        pieces = [m._conform(piece, write) for m, piece in zip(members, pieces, strict=True)]
        self._write_each(
            members,
            lambda i: members[i]._store(write, pieces[i]),
            uniform=_is_uniform(value),
            replaces=write.name == "AssignVariableOp",
        )
        return self

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        if part is WHOLE and combine is None:
            return update_in_steps(self, part, value, combine)
        inputs = read_variables([*part.indices, value])
        members: Sequence[Any] = self._meant()
        shares = _shares(part, inputs, self)
        if _may_fail_unevenly([self, *inputs]):
            for member, share in zip(members, shares, strict=True):
                _check_share(member, *share)
        return self._write_each(
            members,
            lambda i: members[i]._update_at_once(*shares[i], combine),
            uniform=all(map(_is_uniform, inputs)),
        )

    def _issue_rehearsed(self, update: Callable[[], object], operands: Sequence[Tensor]) -> None:
        members: Sequence[Any] = self._meant()
        roots = [x._root for x in operands if x._root is not self]
        packs = [root for root in roots if isinstance(root, Composite)]
        if current_scope().device is None:
            _check_alike([self, *packs])
        writes = []
        for member in members:
            with device_scope(member.device):
                writes.append(rehearse(member, update, operands))
        self._write_each(members, lambda i: writes[i](), uniform=all(map(_is_uniform, packs)))

    def _write_each(
        self,
        members: Sequence[Variable],
        write: Callable[[int], object],
        *,
        uniform: bool,
        replaces: bool = False,
    ) -> None:
        """Writes to the meant members. `uniform` says whether they all get the same."""
        if UNFINISHED:
            before_writing(members)
        equality = self._equality
        with equality.lock:
            if not self._owns_members:
                for member in members:
                    member._equality.set(False)
                return write_each(members, write, lambda _: None, before=False, after=False)
            uniform = uniform and len(members) == len(self._members)
            # A trace that asks holds only while the answer does, so it asks only if it must.
            asks = current_scope().trace is None or (uniform and not replaces)
            before = asks and equality.expected()
            after = uniform and (replaces or before)
            return write_each(members, write, equality.set, before=before, after=after)

    def _to_members(self) -> tuple[list[Tensor], str]:
        self._share()
        replicated = self._owns_members and self._equality.holds
        return list(self._members), "replicated" if replicated else "packed"

    def _share(self) -> None:
        """Notes that other handles, in this process and others, can write to the members."""
        for member in self._members:
            member._to_members()
            if _published(member) is None:
                _PUBLISHED[member._identity] = weakref.ref(member._equality)
                finalize(member._equality, _PUBLISHED.pop, member._identity, None)
        if self._owns_members:
            read, resources = self._members[0]._read, [m._resource for m in self._members]
            lock = self._equality.lock
            self._equality.check = functools.partial(stored_are_equal, read, resources, lock)

    def clear_error(self) -> None:
        """Forgets the members' failed writes. A replicated variable waits, and stays replicated."""
        if current_scope().trace is not None or not self.replicated:
            for member in self._members:
                member.clear_error()
            return
        with self._equality.lock:
            reconcile(self._members)
            self._equality.set(True)

    def __copy__(self) -> Variable:
        return Variable(self)


def _published(member: Variable) -> Equality | None:
    known = _PUBLISHED.get(member._identity)
    return None if known is None else known()


def _is_uniform(value: object) -> bool:
    """Returns whether every member gets the same from `value`."""
    return not isinstance(value, Composite) or value.replicated


def _pieces(value: Any, like: Composite) -> Sequence[Any]:
    """Returns what each meant member of `like` gets from `value`."""
    if not isinstance(value, Composite):
        return [value] * len(like._meant())
    if current_scope().device is None:
        _check_alike([like, value])
    return value._meant()


def _shares(part: Part, inputs: Sequence[Tensor], like: Composite) -> list[tuple[Part, Tensor]]:
    """Returns each meant member's part and value, given the part's index and then the value."""
    rows = zip(*[_pieces(x, like) for x in inputs], strict=True)
    return [(part._replace(indices=row[:-1]) if part.indices else part, row[-1]) for row in rows]


def _may_fail_unevenly(values: Sequence[Tensor]) -> bool:
    """Whether the call could refuse a write to one member after it has written to another."""
    packs = [x for x in values if isinstance(x, Composite)]
    return any(len({member._static_shape for member in p._meant()}) > 1 for p in packs)


def _check_share(member: Variable, part: Part, value: Tensor) -> None:
    """Raises what the call would for a write of a value to a part of a variable."""
    target = member if part is WHOLE else member._read_part(part)
    check_fits(target, without_extra_axes(value, target.ndim)._static_shape, member.dtype)


def _check_alike(packs: Sequence[Composite]) -> list[Device]:
    devices = packs[0].devices
    for other in packs[1:]:
        if other.devices != devices:
            raise InvalidArgumentError(
                "packed values must list the same devices in the same order, "
                f"not [{_list(packs[0])}] and [{_list(other)}]"
            )
    return devices


def apply_to_members(op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
    """Does what `apply_many` does for inputs of which some are packed, through `apply_many`."""
    packs = [x for x in inputs if isinstance(x, Composite)]
    target = current_scope().device if device is None or device is HERE else device
    if op is COPY and target is not None and packs[0].replicated and target not in packs[0].devices:
        return apply_many(op, packs[0]._members[0], device=target)
    if target is not None:
        chosen = [x._on(target) if isinstance(x, Composite) else x for x in inputs]
        return apply_many(op, *chosen, device=device)
    rows = [
        apply_many(
            op, *[x._members[i] if isinstance(x, Composite) else x for x in inputs], device=d
        )
        for i, d in enumerate(_check_alike(packs))
    ]
    replicated = keeps_equality(op, packs)
    return tuple([Packed(members, replicated=replicated) for members in zip(*rows, strict=True)])


def keeps_equality(op: Op, packs: Sequence[Composite]) -> bool:
    """Returns whether the members of an op's outputs are equal, given its packed inputs."""
    return all(p.replicated for p in packs) and not op.draws


def by_member(function: _Function) -> _Function:
    """Makes a function run once for each member if a positional argument is packed.

    It is for one that needs sizes in Python, and gives a tensor or a tuple of them.
    """

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for x in args:
            if isinstance(x, Tensor) and x._packed and current_scope().device is None:
                return _call_on_members(function, args, kwargs)
        return function(*args, **kwargs)

    return wrapper  # type: ignore[return-value]


def _call_on_members(function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
    args = [x._value() if isinstance(x, Tensor) else x for x in args]
    packs = [x for x in args if isinstance(x, Composite)]
    rows = []
    for device in _check_alike(packs):
        with on_device(device):
            result = function(*args, **kwargs)
            several = isinstance(result, tuple)
            rows.append([apply(COPY, x, device=device) for x in (result if several else [result])])
    replicated = all(p.replicated for p in packs)
    results = tuple([Packed(members, replicated=replicated) for members in zip(*rows, strict=True)])
    return results if several else results[0]


def assemble(members: Sequence[Any], *, replicated: bool) -> Tensor:
    """Returns the packed value of fresh tensors or variables, without checking them."""
    if not isinstance(members[0], Variable):
        return Packed(members, replicated=replicated)
    # Every handle that this process has to a published variable learns of a write through any.
    known = [_published(member) for member in members]
    variable = object.__new__(PackedVariable)._join(members, None if any(known) else replicated)
    for member, equality in zip(members, known, strict=True):
        member._equality = equality or member._equality
    if replicated and all(known):
        variable._equality = members[0]._equality
    variable._share()
    return variable


def _refuse_nesting(x: Tensor) -> Tensor:
    x = x._value()
    if not isinstance(x, Composite):
        return x
    if current_scope().device is None:
        raise InvalidArgumentError("packed values cannot be nested; tw.unpack the inner one first")
    return x._meant()[0]


def distinct(devices: Iterable[DeviceLike]) -> list[Device]:
    """Returns the devices of a new packed value, or raises if it cannot have them."""
    if isinstance(devices, str) or not isinstance(devices, Iterable):
        raise DTypeError(f"expected a list of devices, not {devices!r}")
    found = [as_device(device) for device in devices]
    if not found:
        raise InvalidArgumentError("a packed value needs at least one member")
    for i, device in enumerate(found):
        if device in found[:i]:
            raise InvalidArgumentError(
                f"a packed value needs distinct devices, but two members are on {device}"
            )
    if len({id(device._owner) for device in found if device._id}) > 1:
        raise InvalidArgumentError("a packed value cannot mix devices of different clusters")
    return found


def _array(p: Packed) -> Packed:
    p._zero_d = True
    return p


def pack(xs: Iterable[TensorLike]) -> Tensor:
    """Makes one handle for tensors, or for variables, of one dtype and rank on distinct devices.

    Their sizes may differ. An op on the result runs on each member.
    """
    if isinstance(xs, Tensor) or not isinstance(xs, Iterable):
        raise DTypeError(f"pack takes a list of tensors or variables, not {type(xs).__name__}")
    members: list[Any] = [_refuse_nesting(as_tensor(x)) for x in xs]
    devices = distinct([member.device for member in members])
    first = members[0]
    for other in members[1:]:
        if isinstance(other, Variable) != isinstance(first, Variable):
            raise InvalidArgumentError("cannot pack variables with tensors; read the variables")
        if other.dtype != first.dtype:
            raise DTypeError(f"cannot pack dtypes {first.dtype} and {other.dtype}")
        if other.ndim != first.ndim:
            raise InvalidArgumentError(f"cannot pack ranks {first.ndim} and {other.ndim}")
    if isinstance(first, Variable):
        return object.__new__(PackedVariable)._join(members, None)
    return _array(Packed([apply(COPY, x, device=d) for x, d in zip(members, devices, strict=True)]))


def unpack(p: Tensor) -> list[Any]:
    """Returns the members of a packed value: tensors, or live variables."""
    p = p._value() if isinstance(p, Tensor) else p
    if not isinstance(p, Composite):
        raise DTypeError(f"unpack takes a packed value, not a plain {type(p).__name__}")
    return [x if isinstance(x, Variable) else apply(COPY, x) for x in p._members]


def _snapshot(x: TensorLike) -> Tensor:
    return read_variables([_refuse_nesting(as_tensor(x))])[0]


def replicate(x: TensorLike, devices: Iterable[DeviceLike]) -> Tensor:
    """Returns a packed value with a copy of `x` on each device."""
    targets, value = distinct(devices), _snapshot(x)
    return _array(Packed([apply(COPY, value, device=d) for d in targets], replicated=True))


def scatter(x: TensorLike, devices: Iterable[DeviceLike], axis: int = 0) -> Tensor:
    """Returns a packed value with a piece of `x` on each device, cut as `np.array_split` cuts."""
    targets, value = distinct(devices), _snapshot(x)
    axis = one_axis(axis, value.ndim)
    each, extra = divmod(known_size(value, axis), len(targets))
    bounds = itertools.pairwise(i * each + min(i, extra) for i in range(len(targets) + 1))
    before = (slice(None),) * axis
    return Packed(
        apply(COPY, value[(*before, slice(*bound))], device=d)
        for bound, d in zip(bounds, targets, strict=True)
    )
