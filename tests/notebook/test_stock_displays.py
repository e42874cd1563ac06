"""Stock TensorFlow workers keep no statistics and no recording."""

import numpy as np

import tensorwire as tw
from tensorwire._display import cluster as cluster_display
from tests.notebook.markup import Page


def test_displays_and_profiles_say_what_they_can(stock_servers, monkeypatch):
    monkeypatch.setattr(cluster_display, "_TIMEOUT", 60)
    array = np.arange(6000, dtype=np.float32).reshape(60, 100)
    with tw.connect([server.address for server in stock_servers]) as cluster:
        with tw.profile() as p:
            x = tw.asarray(array, device=cluster.devices[0])
            (x + x).numpy()
        assert str(x) == str(tw.Variable(x)) == str(array)
        assert Page(cluster._repr_html_()).texts.count("no statistics") == 2
    assert "cpu → worker 0" in p.summary() and "Nothing from worker 0" in p.summary()
