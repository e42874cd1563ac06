import csv
import io
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import numpy as np
import pytest

import tensorwire as tw
from tensorwire._display import preview
from tensorwire._display import tensor as display
from tests.notebook.markup import HOSTILE, Page
from tests.support import endless, eventually, frozen, ignore_unseen_errors, run_client, within

LOOKS = (repr, lambda x: Page(x._repr_html_()).text)
FORMS = (*LOOKS, str)


@pytest.fixture
def patient(monkeypatch):
    """Lets a display outwait a slow machine."""
    monkeypatch.setattr(display, "_REPR_TIMEOUT", 60)
    monkeypatch.setattr(display, "_MEMBERS_TIME", 60)
    monkeypatch.setattr(preview, "_FETCH_TIME", 60)
    monkeypatch.setattr(preview, "_last_timeouts", {})


@pytest.fixture
def w0(tw_cluster):
    return tw_cluster.devices[0]


def sample(shape, dtype):
    return (np.random.default_rng(0).normal(size=shape) * 50).astype(np.int64).astype(dtype)


def failing(device):
    return tw.take(tw.ones(3, device=device), tw.asarray([7], device=device))


@pytest.mark.parametrize("dtype", [tw.bool, tw.uint8, tw.float32, tw.bfloat16, tw.complex128])
def test_print_is_numpys(patient, w0, dtype):
    for shape in [(), (0, 3), (4,), (30, 30), (1001,), (7, 2000), (2, 6, 7, 50), (200, 1, 8)]:
        array = sample(shape, dtype)
        for device in ("cpu", w0):
            x = tw.asarray(array, device=device)
            assert str(x) == str(tw.Variable(x)) == str(array) and f"{x}" == f"{array}"
            for form in (repr(x), Page(x._repr_html_()).text):
                assert str(shape) in form and str(dtype) in form


@pytest.mark.parametrize(
    "options",
    [{"edgeitems": 2, "precision": 2}, {"threshold": 2**62}, {"edgeitems": 0}, {"edgeitems": 34}],
)
def test_print_options_apply(w0, options):
    array = sample((70, 71), tw.float64) / 7
    with np.printoptions(**options):
        assert str(tw.asarray(array, device=w0)) == str(array)


def test_numpys_text_functions(w0):
    array = sample((2, 3), tw.float32) / 7
    for function in np.array_repr, np.array_str, np.array2string:
        assert function(tw.asarray(array, device=w0), 20, 2) == function(array, 20, 2)


def test_repr_is_bounded_and_str_is_not(patient, w0):
    with np.printoptions(threshold=2**62):
        assert len(repr(tw.ones((300, 300), device=w0))) < 1000
    x = tw.ones((2,) * 13, device=w0)
    assert "[1., 1., 1., ..., 1., 1., 1.] (flattened)" in repr(x)
    assert str(x) == str(np.ones(x.shape))


@pytest.mark.parametrize("dtype", [tw.bool, tw.int8, tw.float16, tw.float32, tw.complex64])
def test_formats_are_numpys(w0, dtype):
    array = np.array([1.1, 2]).astype(dtype)
    x = tw.asarray(array, device=w0)
    for spec in ("", ">8", ".3f"):
        assert format(x[0], spec) == format(array[0], spec)
    with pytest.raises(TypeError, match="rank 1"):
        f"{x[:1]:.3f}"


def test_text_waits_for_as_long_as_it_takes(tw_cluster_factory):
    cluster = tw_cluster_factory(1)
    x = tw.ones(2, device=cluster.devices[0]).wait()
    v, copies = tw.Variable(x).wait(), tw.replicate(x, cluster.devices).wait()

    def row(*values):
        csv.writer(file := io.StringIO()).writerow(values)
        return file.getvalue()

    with ThreadPoolExecutor(5) as pool:
        with frozen(cluster.workers[0].pid):
            y = x + 1
            assert "pending" in repr(y)
            calls = [(str, y), (format, y), (row, y.sum(), y), (str, v), (str, copies + 1)]
            texts = [pool.submit(*call) for call in calls]
            assert not wait(texts, timeout=1.2, return_when=FIRST_COMPLETED).done
        assert [text.result() for text in texts] == [
            *("[2. 2.]", "[2. 2.]", "4.0,[2. 2.]\r\n", "[1. 1.]", "[2. 2.]")
        ]


def test_text_raises_the_error_of_a_failed_value(tw_cluster, w0):
    x, v = failing(w0), tw.Variable([1.0], device=w0)
    for failed in (x, x.sum(), v.assign(x), tw.replicate(x, tw_cluster.devices)):
        for form in (str, format):
            with pytest.raises(IndexError):
                form(failed)
    tw.sync()


@pytest.mark.parametrize("rows", [12, 2000])
def test_a_table_holds_the_corners(patient, w0, rows):
    array = np.arange(rows * 11).reshape(rows, 11) + 100_000
    page = Page(tw.asarray(array, device=w0)._repr_html_())
    ends = [0, 1, 2, -3, -2, -1]
    assert [int(t) for t in page.texts if t.isdigit() and int(t) >= 100_000] == list(
        array[np.ix_(ends, ends)].flat
    )
    assert str(rows - 1) in page.texts and "ready" in page.texts


def test_showing_moves_little_and_leaves_nothing(patient, tw_cluster, w0):
    x = tw.ones((2000, 2000), device=w0)
    v = tw.Variable(x)
    before = tw_cluster.stats()[0]
    for form in FORMS:
        assert "1." in form(x) and "1." in form(v)
    after = tw_cluster.stats()[0]
    assert after["bytes_sent"] - before["bytes_sent"] < 4096
    assert after["live_tensors"] == before["live_tensors"]


def test_an_error_is_shown_and_stays_unseen(patient, w0):
    v = tw.Variable([1.0], device=w0)
    x = failing(w0)
    v.assign(x)
    for form in LOOKS:
        for shown in (x, x + 1, v):
            assert "failed" in form(shown) and "OutOfRangeError" in form(shown)
    with pytest.raises(IndexError):
        tw.sync()
    for form in LOOKS:
        form(x), form(v)
    tw.sync()


def test_pending_work_is_not_waited_for(tw_cluster, w0):
    x = endless(w0)
    unsized = tw.unique_values(tw.reshape(x, (1,)))
    with within(10):
        for form in LOOKS:
            assert "pending" in form(x) and "(None,)" in form(unsized)
        assert repr([x] * 200).count("pending") == 200
    tw_cluster.cancel()
    ignore_unseen_errors()


def test_a_worker_that_freezes_and_dies_is_no_error(tw_cluster_factory):
    cluster = tw_cluster_factory(1)
    x = tw.ones((100, 100), device=cluster.devices[0]).wait()
    v = tw.Variable(x).wait()
    with frozen(cluster.workers[0].pid), within(10):
        for form in LOOKS:
            assert "out of reach" in form(x) and "pending" in form(v)
        cluster.workers[0].kill()
    for form in LOOKS:
        eventually(lambda form=form: "has exited" in form(x) and "has exited" in form(v))
    tw.sync()
    cluster.close()
    assert all("failed" in form(x) and "failed" in form(v) for form in LOOKS)


def test_showing_does_not_swallow_the_loss_of_a_worker(tw_cluster_factory):
    cluster = tw_cluster_factory(1)
    x = tw.ones(2, device=cluster.devices[0]).wait()
    with frozen(cluster.workers[0].pid):
        repr(x)
        x + 1
        cluster.workers[0].kill()
    with pytest.raises(tw.errors.UnavailableError, match="AddV2"):
        tw.sync()


def test_packed_values(patient, tw_cluster):
    devices = tw_cluster.devices
    pieces = tw.scatter(np.array([11, 22, 33]), devices)
    for form in FORMS:
        for p in (pieces, tw.Variable(pieces)):
            assert all(word in form(p) for word in ("11", "22", "33", "(None,)"))
    copies = tw.replicate(np.array([1, 2]), devices)
    assert str(copies) == "[1 2]"
    assert "replicated" in repr(copies) and all(str(d) in repr(copies) for d in devices)
    with tw.device("cpu"):
        assert "33" in repr(pieces)
    with tw.device(devices[1]):
        assert str(pieces) == "[33]"


def test_traces_and_scopes_do_not_see_a_display(patient, tw_cluster, w0):
    captured = tw.arange(5000, device=w0)
    v = tw.Variable([7.0], device=w0)
    kept = []

    def f(x, passed, packed):
        with tw.device(tw_cluster.devices[1]):
            for form in FORMS:
                assert "4999" in form(captured) and "7." in form(v)
                assert all("traced" in form(y) for y in (x, passed, packed))
        kept.append(x)
        return x + 1

    f.__name__ = HOSTILE
    plan = tw.function(f).explain(1.0, v, tw.replicate([1], tw_cluster.devices))
    assert (
        plan.components
        == tw.function(lambda x, *_: x + 1)
        .explain(1.0, v, tw.replicate([1], tw_cluster.devices))
        .components
    )
    assert all(HOSTILE in form(kept[0]) for form in FORMS)


def test_a_forked_child_and_a_half_made_object_are_shown():
    source = """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        x = tw.ones(2)
        if not os.fork():
            print(repr(x), "forked" in x._repr_html_())
            os._exit(0)
        os.wait()
        try:
            tw.Variable("text")
        except TypeError as error:
            print(repr(error.__traceback__.tb_next.tb_frame.f_locals["self"]))
    """
    child, parent = run_client(source).splitlines()
    assert "forked process" in child and child.endswith("True")
    assert parent.startswith("Variable(<unknown")


def test_a_gradient_does_not_see_a_display(patient, w0):
    v = tw.Variable(np.full(5000, 3.0), device=w0)

    def loss(x):
        y = x * v
        assert all("6." in form(y) and "3." in form(v) for form in FORMS)
        return tw.sum(y)

    tw.testing.assert_array_equal(tw.grad(loss)(tw.full(5000, 2.0, device=w0)), 3)
