"""A child process's pipes, when one thread uses them and another stops it."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorwire as tw
from tensorwire._core import process as module
from tensorwire._core.process import WorkerProcess
from tests.support import eventually


@pytest.fixture
def held(monkeypatch):
    """Holds a thread that is about to wait on a pipe, until the second event is set."""
    arrived, resume, real = threading.Event(), threading.Event(), module.select.poll

    def poll():
        arrived.set()
        resume.wait()
        return real()

    monkeypatch.setattr(module.select, "poll", poll)
    yield arrived, resume
    resume.set()


def test_a_pipe_stays_open_for_the_thread_that_reads_it(held):
    (arrived, resume), process = held, WorkerProcess(["cat"])
    with ThreadPoolExecutor(2) as pool:
        try:
            line = pool.submit(process.read_line, math.inf)
            arrived.wait()
            killing = pool.submit(process.kill)
            eventually(lambda: process.popen.stdin.closed)
            assert not process.popen.stdout.closed
        finally:
            resume.set()
        assert line.result() is killing.result() is None
    assert process.popen.stdout.closed


def test_a_process_that_was_stopped_gives_no_lines_and_takes_none():
    process = WorkerProcess(["cat"])
    process.stop()
    assert process.read_line(math.inf) is None
    with pytest.raises(tw.errors.UnavailableError, match="did not start"):
        process.send(b"late", 30)
