import pytest

from tensorwire import _bridge
from tensorwire._clusters import connection as _connection
from tests.support import ignore_unseen_errors


@pytest.fixture(autouse=True)
def _faults_leave_errors(request):
    """These tests fail work on purpose, do not read all of it, and start loops that never end."""
    for name in request.fixturenames:
        if name.startswith("tw_"):
            request.getfixturevalue(name)  # so that it is torn down after this
    yield
    for teardown in list(_connection._open):
        _bridge.cancel(teardown.cluster)
    ignore_unseen_errors()
