"""`tw.tree`, and registered classes in the transforms."""

import collections
import dataclasses

import numpy as np
import pytest

import tensorwire as tw
from tensorwire.errors import DTypeError, InvalidArgumentError
from tensorwire.tree import leaves

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Affine:
    w: object
    b: object = None


class Stack:
    def __init__(self, layers, power):
        self.layers, self.power = list(layers), power


class Named:
    def __init__(self, **parts):
        vars(self).update(parts)


tw.tree.register(Stack, lambda x: (list(x.layers), x.power), lambda power, xs: Stack(xs, power))
tw.tree.register(Named, lambda x: (vars(x), None), lambda _, parts: Named(**parts))

NESTED = {"z": [1, (2, None)], "a": Pair(3, Affine(4)), "o": collections.OrderedDict(k="five")}


def test_leaves_come_in_order_of_insertion_and_go_back():
    found, structure = tw.tree.flatten(NESTED)
    assert found == tw.tree.leaves(NESTED) == [1, 2, 3, 4, "five"]
    again = tw.tree.unflatten(structure, iter(found))
    assert again == NESTED
    assert (type(again["a"]), type(again["o"])) == (Pair, collections.OrderedDict)
    assert {structure} == {tw.tree.flatten(tw.tree.map(str, NESTED))[1]}
    assert tw.tree.flatten([1, None])[1] != tw.tree.flatten([None, 1])[1]


def test_map_pairs_leaves_by_their_keys():
    total = tw.tree.map(
        lambda x, y: x + y, {"a": 1, "b": (2, 3), "c": None}, {"c": None, "b": [20, 30], "a": 10}
    )
    assert total == {"a": 11, "b": (22, 33), "c": None}
    assert tw.tree.map(abs, -1) == 1
    assert tw.tree.map(abs, None) is None


def test_mistakes_raise():
    loop = []
    loop.append(loop)
    structure = tw.tree.flatten([1, 2])[1]
    with pytest.raises(InvalidArgumentError, match=r"differently: \{'a': \*\} and \{'b': \*\}"):
        tw.tree.map(max, {"a": 1}, {"b": 1})
    with pytest.raises(InvalidArgumentError, match="differently"):
        tw.tree.map(max, Stack([1], 2), Stack([1], 3))
    with pytest.raises(InvalidArgumentError, match="has 2 leaves, not 3"):
        tw.tree.unflatten(structure, [1, 2, 3])
    with pytest.raises(DTypeError, match="structure from flatten first"):
        tw.tree.unflatten([1, 2], structure)
    with pytest.raises(InvalidArgumentError, match="holds itself"):
        tw.tree.leaves(loop)
    for kind in (Stack, dict, tw.Variable):
        with pytest.raises(InvalidArgumentError, match=kind.__name__):
            tw.tree.register(kind, list, list)


def test_a_class_may_be_registered_after_it_was_a_leaf():
    class Late:
        pass

    assert len(tw.tree.leaves([Late()])) == 1
    tw.tree.register(Late, lambda x: [1, 2, 3], lambda *_: Late())
    with pytest.raises(DTypeError, match="flattens a Late must return a pair"):
        tw.tree.leaves([Late()])


def test_a_registered_class_passes_through_the_transforms():
    traces = []

    @tw.function
    def gradient(model):
        traces.append(model.power)
        return tw.grad(lambda m: sum(tw.sum(x.w**m.power) for x in m.layers))(model)

    for value, power, expected in [(2, 2, 4), (3, 2, 6), (2, 3, 12)]:
        found = gradient(Stack([Named(w=np.full(2, float(value)))], power))
        assert (type(found), found.power) == (Stack, power)
        assert found.layers[0].w.tolist() == [expected] * 2
    assert traces == [2, 3]

    state = tw.while_loop(lambda s: s.n < 3, lambda s: Named(n=s.n + 1), Named(n=tw.asarray(0)))
    assert int(state.n) == 3


def test_a_change_to_a_registered_argument_raises():
    @tw.function
    def double(model):
        model.layers[0] = model.layers[0] * 2

    with pytest.raises(InvalidArgumentError, match="changes a Stack among its arguments"):
        double(Stack([tw.ones(2)], 1))


@pytest.mark.parametrize("kind", [Affine, Named])
@pytest.mark.parametrize("find", [lambda x: tw.tree.leaves(x), leaves])
def test_a_capture_that_only_tree_reads_is_checked(kind, find):
    model = kind(w=tw.ones(2))
    total = tw.function(lambda: sum(find(model)) * 1)
    assert total().tolist() == [1, 1]
    model.w = tw.zeros(2)
    assert total().tolist() == [0, 0]
