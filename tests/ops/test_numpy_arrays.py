"""NumPy's functions that build, edit, select from and sort arrays, called on tensors."""

import numpy as np
import pytest
from harness import assert_matches, put, sample
from one_liners import check_gradient, check_line, check_mistake, evaluate, listed, operands

SMOOTH = listed("""
    np.pad(x, 2, "edge"); np.pad(x, (1, 7), "reflect"); np.pad(x, ((5, 0), (1, 9)), "symmetric")
    np.pad(v, 9, "reflect", reflect_type="odd"); np.pad(x, (6, 2), "symmetric", reflect_type="odd")
    np.pad(x, (5, 9), "wrap"); np.pad(x, 2, "linear_ramp", end_values=(5, -4)); np.pad(x, 0, "wrap")
    np.pad(x, 1, "maximum"); np.pad(x, 2, "minimum", stat_length=2); np.pad(x, 1, "median")
    np.pad(x, 1, "mean", stat_length=((1, 2), (3, 9))); np.pad(x[:1], 2, "reflect")
    np.pad(x, 1, constant_values=((1, 2), (3, 4))); np.pad(x, 1, constant_values=v[0])
    np.partition(w, 4)[4]; np.select([x > 3, x > 0], [x, v], -1); np.choose(i, [v, 1, x, -v])
    np.choose(i - 2, x, mode="wrap"); np.delete(x, 1, 0); np.delete(x, [0, -1], 1); np.delete(x, [])
    np.delete(x, slice(None, None, 5)); np.insert(x, 1, v, 0); np.insert(x, [3, 1, 1], x[:, :3], 1)
    np.insert(v, -1, [7, 8]); np.insert(x, [2], 5, 1); np.insert(w, i, v); np.append(x, v)
    np.insert(w, slice(2, 6), v); np.append(x, [v], 0); after(np.put, x, [0, -1, 5], v[:2])
    after(np.put, x, i * 5, v, "wrap"); after(np.putmask, x, x > 0, v[:3]); np.kron(x, v)
    after(np.place, x, x > 0, v[:3]); after(np.fill_diagonal, x, v); np.kron(v, c); np.unwrap(w)
    after(np.put_along_axis, x, x.argsort()[:, :2], v[:2], 1); after(np.fill_diagonal, x.T, 1, True)
    np.unwrap(x, axis=0, period=4); np.sinc(x); np.i0(w * 3) / np.exp(abs(w * 3)); np.vander(v, 3)
    np.angle(v + 1j * x, True); np.block([[x, x], [v, v]]); np.resize(v, (3, 3)); np.dstack([x, x])
    np.diagflat(x[:2, :2], 1); np.ediff1d(x, 1); np.linspace(v, x, 3, axis=1); np.tril(v)
    np.logspace(v[0], 1, 4); np.geomspace(abs(v), 9, 3); np.clip(x, v, 5); np.nan_to_num(x)
    np.apply_along_axis(np.cumsum, 1, c); np.apply_over_axes(np.sum, c, [0, 2])
    np.diff(x, 2, prepend=0); np.roll(x, (1, 2), (0, 1)); np.meshgrid(v, w)[1]
""")
TRACED = listed("""
    np.concatenate([v[:2], f[:2]], out=i.copy(), casting="unsafe"); w.argpartition(3)[3]
    after(type(w).partition, w, 3)[3]; i.choose([v, 1, 2, x]); v[0].argsort(); v.repeat(m)
    x.compress([1, 0, 1], 0); after(type(x).put, x, i, v); np.sort(u).searchsorted(-1); np.round(m)
    np.sort(f * 0 + 0.7).searchsorted(0.7); np.take(v, m); w.take(u, mode="wrap"); np.repeat(v, 2.0)
    np.round(x, 400); np.around(k, -1); np.union1d(u, 2); np.choose(i % 2, [10, 20])
    np.pad(k, 2, "mean"); np.pad(k, 3, "linear_ramp"); np.pad(u, 2, "reflect", reflect_type="odd")
    np.pad(m, 1, "maximum"); np.pad(e, ((0, 0), (1, 1)), "edge"); np.pad(x, 1, "empty")[1:-1, 1:-1]
    np.take_along_axis(x, np.argpartition(x, 2), 1)[:, 2]; np.sort(np.partition(x, [0, -1], None))
    np.select([m, ~m], [f, 1]); np.choose(m, [f, 2]); np.choose(i, x, mode="clip"); np.delete(v, i)
    np.delete(x, m, 1); np.insert(i, 1, 2.7); np.append(u, 300); np.append(f, 1.0); np.unique(g)
    np.unique(g, equal_nan=False); np.unique(z); np.unique(k, True, True, True); np.union1d(i, u)
    np.intersect1d(k, i); np.intersect1d(i, k, return_indices=True); np.isin(k, u); np.lexsort(k.T)
    np.setdiff1d(k, i); np.setxor1d(k, i); np.lexsort((v, i)); np.sort_complex(i)
    after(np.put, k, i, 2.5); after(np.put, x, [40], 1, mode="clip"); after(np.fill_diagonal, k, 0)
    after(np.put_along_axis, k, i, 7, None); np.angle(z); np.angle(i - 1); np.ix_(i, i)
    np.unwrap(i * 3, period=4); np.unravel_index(i, (2, 2)); np.extract(x > 0, x); np.iscomplex(z)
    np.ravel_multi_index((i, i), (4, 3), "clip", "F"); np.compress([0, 1, 1], x, 0); np.isreal(v)
    np.packbits(k > 0, 0); np.unpackbits(u, count=9); np.isposinf(odd); np.isneginf(odd)
    np.nan_to_num(odd + 0j); np.meshgrid(v, i, sparse=True); np.concatenate([x]); np.block(x)
    np.vstack([i, f], dtype="f4"); np.clip(u, np.array([300]), None); np.clip(f, v, None)
    u.clip(np.int64(-1), k[1, 1] * 40); np.clip(u, -5, 300); np.clip(u, 300, 400.5)
    np.clip(x, 0, 1, dtype="f4"); np.clip(v, None, None); np.isclose(u, 300); np.hstack([f, 1.0])
    np.clip(x, 0, None, out=x * 2, where=m); np.arange(4).clip(f, 9); np.where(m, u, f)
    np.searchsorted(np.sort(u), 300); np.isin(u, [456, -1]); np.kron(u, 2); np.diff(u, prepend=-1)
    np.full_like(u, 2.5); np.tile(v, 1); np.roll(v, 0)
""")
#: The ops of these, or their device, depend on what a trace does not know.
EAGER = listed("""
    np.emath.sqrt(v); np.emath.sqrt(abs(f)); np.emath.log(k); np.emath.arctanh(f)
    np.emath.logn(2, v); np.emath.power(i + 1, -1); np.meshgrid(v, [1, 2])
    np.choose(i % 2, np.eye(4)[:2]); np.delete([1, 2, 3, 4], i); np.unique(k, True, True, True, 0)
    np.take_along_axis(np.eye(4), i[None], 0); np.unique(k, axis=1); np.unique(g, axis=0)
    np.unique(e, axis=0); np.unique(c > 0, axis=2, return_counts=True); np.trim_zeros(np.pad(i, 2))
    np.piecewise(x, [x < 0], [np.abs, 2]); np.trim_zeros(i * 0, "f"); np.insert(v, m, 0)
""")


@pytest.mark.parametrize("call", SMOOTH + TRACED + EAGER)
def test_it_agrees_with_numpy_on_the_device(device, call):
    check_line(device, call, traced=call not in EAGER)


@pytest.mark.parametrize("call", SMOOTH)
def test_it_has_numpys_slope(call):
    check_gradient(call)


def test_no_more_than_a_checks_answer_is_downloaded(tw_cluster):
    def downloaded():
        return sum(worker["bytes_to_client"] for worker in tw_cluster.stats())

    for call in SMOOTH + TRACED + EAGER:
        tensors = {name: put(a, tw_cluster.devices[0]) for name, a in operands(call).items()}
        before = downloaded()
        evaluate(call, tensors)
        assert downloaded() - before <= 1, call


@pytest.mark.parametrize(
    "call",
    listed("""
        np.pad(e, 1, "edge"); np.ravel_multi_index([i], [0], "wrap"); e.take(i, mode="clip")
        np.stack([v], out=x[:1], dtype="f8"); np.concatenate([v], out=f, casting="safe")
        np.pad(i, 1, constant_values=np.nan); np.pad(x, 1.5); np.delete(v, 4); np.pad(x, 1, "up")
        np.pad(x, 1, "edge", end_values=1); np.partition(v, 4); np.select([i], [v]); np.put(v, 4, 0)
        np.choose(i, [v, v]); np.delete(v, i + 1); np.insert(v, 5, 0); np.insert(v, i + 2, 0)
        np.putmask(i, m, v); np.putmask(x, m, 0); np.place(v, m, []); np.fill_diagonal(c, 0)
        np.unravel_index(i, (3,)); np.block([[x], x]); np.geomspace(i, 1); np.unique(x, axis=2)
        np.vstack([v, i], dtype="i8"); np.packbits(v); np.clip(i, 0.5, 1, out=i); np.lexsort((v, w))
    """),
)
def test_mistakes_raise_numpys_kind_of_error(device, call):
    check_mistake(device, call)


def test_a_partition_has_each_kth_element_in_its_place(device):
    a = sample("int32", (5, 40))
    x = put(a, device)
    for parted in np.partition(x, 7), np.take_along_axis(x, np.argpartition(x, 7), 1):
        assert_matches(np.sort(parted[:, :7]), np.sort(a)[:, :7], device)
        assert_matches(np.sort(parted[:, 7:]), np.sort(a)[:, 7:], device)
