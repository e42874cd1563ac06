import tensorwire as tw
from tensorwire._display import cluster as display
from tests.notebook.markup import HOSTILE, Page
from tests.support import endless, frozen, ignore_unseen_errors, within, worker


def forms(cluster):
    return repr(cluster), Page(cluster._repr_html_()).text


def test_health_and_memory_are_shown_while_work_runs(tw_cluster_factory, monkeypatch):
    cluster = tw_cluster_factory(3, memory_limit="64MiB")
    kept = tw.zeros(3 << 20, dtype=tw.uint8, device=cluster.devices[0]).wait()
    running = endless(cluster.devices[1])
    with monkeypatch.context() as patch:
        patch.setattr(display, "_TIMEOUT", 60)
        for form in forms(cluster):
            assert all(address in form for address in cluster.addresses)
            assert form.count(" up ") == form.count("of 64 MiB") == 3
            assert "1 (3 MiB)" in form
    assert not running.is_ready() and kept.is_ready()
    cluster.cancel()
    ignore_unseen_errors()

    cluster.workers[2].kill()
    with frozen(cluster.workers[1].pid), within(10):
        for form in forms(cluster):
            assert "not answering" in form and "down" in form and "has exited" in form
    cluster.close()
    assert forms(cluster) == ("LocalCluster (closed)", "LocalCluster closed")


def test_names_stay_text():
    with worker() as process, tw.connect(process.address) as cluster:
        cluster.__class__ = type(HOSTILE, (tw.Cluster,), {})
        assert HOSTILE in Page(cluster._repr_html_()).text
    assert repr(object.__new__(tw.LocalCluster)) == "LocalCluster (not started)"
