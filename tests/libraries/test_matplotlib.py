"""Matplotlib draws a tensor as it draws an array."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import tensorwire as tw

M = np.random.default_rng(0).random((12, 3))


def pixels(call, m):
    canvas = FigureCanvasAgg(Figure((1, 1), dpi=60))
    axes = canvas.figure.add_axes((0, 0, 1, 1))
    eval(call, {"ax": axes, "m": m, "v": m[:, 0]})
    axes.set_axis_off()
    canvas.draw()
    return bytes(canvas.buffer_rgba())


@pytest.mark.parametrize(
    "call",
    [
        "ax.boxplot(m)",
        "ax.hist(m)",
        "ax.violinplot(m)",
        "ax.plot(v, m), ax.axhline(v.mean())",
        "ax.scatter(*m.T[:2], c=v, s=v * 30)",
        "ax.errorbar(v, v, yerr=m.T[:2])",
        "ax.bar(v, v, 0.1, yerr=v)",
        "ax.imshow(m, vmax=m.max() / 2)",
        "ax.contourf(m)",
    ],
)
def test_the_picture_is_the_same(worker, call):
    assert pixels(call, tw.asarray(M, device=worker)) == pixels(call, M)


def test_a_plot_is_a_download(worker):
    x, axes = tw.ones((300, 3), device=worker), Figure().add_subplot()
    refused = pytest.raises(tw.errors.FailedPreconditionError, match="matplotlib.*test_matplotlib")
    with tw.no_downloads(), refused:
        axes.boxplot(x)
