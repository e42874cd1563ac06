"""Tensorwire in a real Jupyter kernel."""

import contextlib
from pathlib import Path

import nbformat
import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

from tests.notebook.markup import Page
from tests.support import eventually, is_gone

TUTORIAL = Path(__file__).parents[2] / "examples" / "tutorial.ipynb"
IMPORTS = "import asyncio, numpy as np, tensorwire as tw"
ENDLESS = "tw.while_loop(lambda x: x < 1, lambda x: x * 2, tw.zeros((), device=cluster.devices[0]))"


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """Keeps the user's IPython settings, history and kernels out of it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("jupyter")))
        yield


class Kernel:
    def __init__(self):
        self.manager, self.client = start_new_kernel(startup_timeout=100)

    def run(self, code, *, fails=None, on_print=lambda: None):
        """Runs a cell, and returns what it printed, or else its result's text."""
        printed, shown = [], []

        def take(message):
            if message["msg_type"] == "stream":
                printed.append(message["content"]["text"])
                on_print()
            elif message["msg_type"] == "execute_result":
                shown.append(message["content"]["data"]["text/plain"])

        reply = self.client.execute_interactive(
            code, output_hook=take, timeout=100, stop_on_error=False
        )["content"]
        assert reply.get("ename") == fails, "\n".join(reply.get("traceback", []))
        return "".join(printed or shown).strip()

    def workers(self):
        children = psutil.Process(self.manager.provisioner.pid).children()
        return {child.pid for child in children if not is_gone(child.pid)}

    def restart(self):
        self.manager.restart_kernel(now=True)
        self.client.wait_for_ready(timeout=100)


@contextlib.contextmanager
def running_kernel():
    kernel = Kernel()
    try:
        kernel.run(IMPORTS)
        yield kernel
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def shared_kernel(home):
    with running_kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared_kernel):
    shared_kernel.run("cluster = tw.LocalCluster(1)")
    yield shared_kernel
    shared_kernel.run("cluster.close()")


def test_the_tutorial_runs(tmp_path):
    notebook = nbformat.read(TUTORIAL, as_version=4)
    nbformat.validate(notebook)
    NotebookClient(notebook, timeout=100, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    # On a loaded machine any wait may be long enough for a progress bar, which it then erases.
    errors = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert [line for line in errors.splitlines() if line.strip() and "waiting: " not in line] == []
    pages = [Page(o.data["text/html"]) for o in outputs if "text/html" in o.get("data", {})]
    titles = {page.texts[0] for page in pages}
    assert any("(issued at In[5]:1)" in output.get("text", "") for output in outputs)
    assert titles >= {"LocalCluster", "Tensor", "Variable", "Packed", "pipeline", "Profile"}


@pytest.mark.parametrize("wait", ["x.wait()", "x.numpy()", "tw.sync()", "await x"])
def test_an_interrupt_ends_the_wait_and_not_the_work(kernel, wait):
    kernel.run(f"x = {ENDLESS}")
    workers = kernel.workers()
    # The thread prints once the cell has let go of the interpreter to wait.
    announce = "import threading; threading.Timer(0.2, print, ['waiting'], {'flush': True}).start()"
    fails = "CancelledError" if wait == "await x" else "KeyboardInterrupt"
    interrupts = iter([kernel.manager.interrupt_kernel])
    kernel.run(f"{announce}\n{wait}", fails=fails, on_print=lambda: next(interrupts, int)())
    assert kernel.run("x.is_ready(), float(tw.ones((), device=x.device))") == "(False, 1.0)"
    assert kernel.workers() == workers
    kernel.run("cluster.cancel(); x.wait()", fails="CancelledError")


def test_await_in_a_cell(kernel):
    kernel.run("x = tw.ones(3, device=cluster.devices[0]); v = tw.Variable(x)")
    assert kernel.run("[(await y).tolist() for y in (x + 1, v)]") == str([[2.0] * 3, [1.0] * 3])
    kernel.run("await tw.take(x, tw.asarray([7], device=x.device))", fails="OutOfRangeError")
    kernel.run(f"await asyncio.wait_for({ENDLESS}, 0.05)", fails="TimeoutError")


def test_running_the_cluster_cell_again_leaks_no_workers(kernel):
    cell = "cluster = tw.LocalCluster(1)\nw0, = cluster.devices\ncluster"
    for leftover in (
        "tw.ones(2, device=w0)",
        "[{'device': w0}]",
        "(lambda x: x.nothing)(cluster)",
        "cycle = [cluster]; cycle.append(cycle); del cycle",
        "'unrelated'",
    ):
        kernel.run(cell)
        eventually(lambda: len(kernel.workers()) == 1)
        kernel.run(leftover, fails="AttributeError" if "nothing" in leftover else None)

    # A tensor that a variable holds keeps its cluster, until its own cell is run again.
    kernel.run("x = tw.ones(2, device=w0)\nx")
    kernel.run(cell)
    assert kernel.run("x.tolist(), __.tolist()") == "([1.0, 1.0], [1.0, 1.0])"
    assert len(kernel.workers()) == 2
    kernel.run("x = tw.ones(2, device=w0)\nx")
    eventually(lambda: len(kernel.workers()) == 1)
    assert kernel.run("_ is x, 'unrelated' in [v for v in Out.values() if type(v) is str]") == (
        "(True, True)"
    )


def test_published_values_outlive_a_restart_and_local_workers_do_not(tw_cluster_factory):
    cluster = tw_cluster_factory(1)
    connect = f"cluster = tw.connect({cluster.addresses!r}, credentials={cluster.credentials!r})"
    with running_kernel() as kernel:
        kernel.run(f"{connect}\nown = tw.LocalCluster(1)")
        kernel.run(
            "v = tw.Variable([1, 2], device=cluster.devices[0])\n"
            "cluster.publish('v', v); cluster.publish('x', v * 10); v.assign_add(1).wait()"
        )
        (own,) = kernel.workers()
        kernel.restart()
        kernel.run(f"{IMPORTS}\n{connect}")
        found = kernel.run("{name: cluster.lookup(name).tolist() for name in cluster.published()}")
        assert found == "{'v': [2, 3], 'x': [10, 20]}"
        eventually(lambda: is_gone(own))
