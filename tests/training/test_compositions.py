"""The transforms, branches and loops nest in any order."""

import itertools
import os
import random

import pytest
from compositions import TRANSFORMS, check, name_of

TRIPLES = list(itertools.product(TRANSFORMS, repeat=3))
if not os.environ.get("TENSORWIRE_TEST_ALL_ORDERS"):
    TRIPLES = random.Random(0).sample(TRIPLES, 30)


@pytest.mark.parametrize("order", [*itertools.product(TRANSFORMS, repeat=2)], ids=name_of)
def test_every_pair_on_a_worker(order, tw_cluster):
    check(order, tw_cluster.devices[1])


@pytest.mark.parametrize("order", TRIPLES, ids=name_of)
def test_triples(order):
    check(order)
