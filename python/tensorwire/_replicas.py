"""What is left of a replicated value when some of its members have failed."""

from collections.abc import Sequence

from ._scope import Scope, current_scope, entered
from ._tensor import Tensor
from ._variable import Variable
from .errors import Error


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
