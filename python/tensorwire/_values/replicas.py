"""Keeps the members of a replicated value equal when writes fail or are interrupted."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _bridge
from .._core.dispatch import apply_here, op
from .._core.op import Op
from .._core.scope import Scope, current_scope, entered
from .._core.tensor import Tensor
from ..errors import Error
from .variable import Variable

_EAGER = Scope(None, False, None)


def write_each(
    members: Sequence[Tensor],
    write: Callable[[int], object],
    note: Callable[[bool], None],
    *,
    before: bool,
    after: bool,
) -> None:
    """Calls `write` with each member's place, and tells `note` when they start or cease to agree.

    `before` and `after` say whether they agree without the write and with it. If both hold they
    agree whatever is raised, unless a second interrupt ends the repair of the first.
    """
    failure = None
    try:
        if not after:
            note(False)
        for place in range(len(members)):
            try:
                write(place)
            except Error as error:
                failure = failure or error
                if place == 0:  # it has refused, as all would
                    after = before
                    break
                # A write that was waited for has left its error in the member, unlike one refused.
                if not current_scope().synchronous:
                    after = False
                    note(False)
        if after and not (before and failure is None):
            note(True)
    except BaseException:
        # No one knows whether the last write was issued, so the first member has the say.
        try:
            if current_scope().trace is not None:
                note(False)
            elif before and after:
                _bridge.overfill_queues(True)  # the interrupt may have ended a wait for room
                with entered(_EAGER):
                    for member in members[1:]:
                        _copy(members[0], member)
        except BaseException:
            note(False)
            raise
        finally:
            _bridge.overfill_queues(False)
        raise
    if failure is not None:
        try:
            raise failure
        finally:
            del failure  # which would keep the members in a cycle with its traceback


def _copy(source: Tensor, member: Tensor) -> None:
    if isinstance(member, Variable):
        member._store(op("AssignVariableOp"), source._concrete())
    else:
        member._rebind(source)


def are_equal(values: Sequence[Tensor]) -> bool:
    """Waits, and returns whether those of the plain tensors that have not failed are equal."""
    with entered(_EAGER):
        good = [x for x in values if not has_failed(x)]
        if len({x.shape for x in good}) > 1:
            return False
        verdicts = [_same(x, good[0]) for x in good[1:]]
        return all(map(bool, verdicts))


def stored_are_equal(read: Op, resources: Sequence[Tensor], lock: Any) -> bool:
    """Is `are_equal` for the present values of variables."""
    with entered(_EAGER), lock:
        values = [apply_here(read, resource) for resource in resources]
    return are_equal(values)


def _same(x: Tensor, y: Tensor) -> Tensor:
    y = y.to_device(x.device)
    return ((x == y) | ((x != x) & (y != y))).all()


def has_failed(x: Tensor) -> bool:
    """Waits for a tensor or a variable, and returns whether it has an error and no value."""
    try:
        x.wait()
    except Error:
        return True
    return False


def reconcile(members: Sequence[Variable]) -> None:
    """Forgets the failed writes of variables that were equal until then, and makes them equal.

    A member that made every write has the say, or else the first that can be reached. One that
    cannot be reached is left with a failed write, so its stale value is never read.
    """
    with entered(Scope(None, False, current_scope().interpreter)):
        failed = [member for member in members if has_failed(member)]
        if len(failed) == len(members):
            for member in members:
                member.clear_error()
            reached = next((member for member in members if not has_failed(member)), members[0])
            failed = [member for member in members if member is not reached]
        source = next(member for member in members if not any(member is x for x in failed))
        for member in failed:
            member.assign(source.wait())
        for member in failed:
            has_failed(member)
