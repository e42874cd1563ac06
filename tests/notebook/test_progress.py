import io
import re
import signal
import sys
import threading
import time

import numpy as np
import pytest

import tensorwire as tw
from tensorwire._core import progress as _progress
from tests.support import Relay, endless, ignore_unseen_errors, worker

SIZE = 8 << 20


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.terminal, self.written = terminal, threading.Event()

    def isatty(self):
        return self.terminal

    def write(self, text):
        self.written.set()
        return super().write(text)


class Toll(Relay):
    """Holds each direction of each connection after its first mebibyte, until `go` returns."""

    go = None

    def _pump(self, source, sink):
        try:
            left = 1 << 20
            while left > 0 and (data := source.recv(1 << 16)):
                sink.sendall(data)
                left -= len(data)
        except OSError:
            pass
        else:
            if left <= 0:
                self.go()
        super()._pump(source, sink)


@pytest.fixture
def slow(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY", 0.05)
    monkeypatch.setattr(_progress, "_follow_work", lambda: None)  # a loaded machine has long waits
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with (
        worker() as process,
        Toll(process.address) as toll,
        tw.connect(toll.address, shared_memory=False, failure_timeout=60) as cluster,
    ):
        yield toll, cluster.devices[0]


def transfer(direction, device):
    if direction == "upload":
        return tw.asarray(np.ones(SIZE, np.uint8), device=device)
    return tw.ones(SIZE, dtype=tw.uint8, device=device).numpy()


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_a_terminal_gets_a_bar(slow, monkeypatch, direction):
    (toll, device), stream = slow, Stream(terminal=True)
    monkeypatch.setattr(sys, "stderr", stream)
    toll.go = lambda: stream.written.wait(30)
    assert int(tw.sum(transfer(direction, device))) == SIZE
    first, *_, last = stream.getvalue().strip().split("\r")
    assert first.startswith(direction) and "/8.00M" in first and "100%" not in first
    assert "100%" in last and "8.00M/8.00M" in last


def test_a_pipe_gets_nothing(slow, monkeypatch):
    (toll, device), stream = slow, Stream(terminal=False)
    monkeypatch.setattr(sys, "stderr", stream)
    toll.go = lambda: time.sleep(6 * _progress.DELAY)
    transfer("download", device)
    assert stream.getvalue() == ""


def test_ctrl_c_closes_the_bar(slow, monkeypatch, request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    (toll, device), stream, over = slow, Stream(terminal=True), threading.Event()
    monkeypatch.setattr(sys, "stderr", stream)

    def interrupt():
        stream.written.wait(30)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        over.wait(30)

    toll.go = interrupt
    with pytest.raises(KeyboardInterrupt):
        transfer("download", device)
    over.set()
    assert not _progress._transfers and "100%" not in stream.getvalue()
    tw.sync()


def test_a_long_wait_counts_the_ops_that_are_left(monkeypatch):
    stream = Stream(terminal=True)
    with tw.LocalCluster(1) as cluster:
        pending = endless(cluster.devices[0]) + 1
        cancel = threading.Thread(target=lambda: (stream.written.wait(60), cluster.cancel()))
        monkeypatch.setattr(_progress, "DELAY", 0)
        monkeypatch.setattr(sys, "stderr", stream)
        cancel.start()
        with pytest.raises(tw.errors.CancelledError):
            pending.wait()
        cancel.join()
        ignore_unseen_errors()
    assert re.match(r"\rwaiting: .* \d+/\d+ .*op/s", stream.getvalue())
    assert not _progress._work
