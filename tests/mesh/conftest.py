"""The meshes that most tests here run on."""

import pytest


@pytest.fixture(params=["line", "grid"])
def mesh(request):
    return request.getfixturevalue(request.param)
