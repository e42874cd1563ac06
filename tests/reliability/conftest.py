import contextlib

import pytest

from tensorwire import _bridge
from tensorwire._clusters import connection as _connection
from tensorwire.errors import FailedPreconditionError
from tests.support import ignore_unseen_errors


@pytest.fixture(autouse=True)
def _faults_leave_errors(request):
    """These tests fail work on purpose, do not read all of it, and start loops that never end."""
    for name in request.fixturenames:
        if name.startswith("tw_"):
            request.getfixturevalue(name)  # so that it is torn down after this
    yield
    for teardown in list(_connection._open):
        with contextlib.suppress(FailedPreconditionError):  # a dropped one closes by itself
            _bridge.cancel(teardown.cluster)
    ignore_unseen_errors()
