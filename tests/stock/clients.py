"""Stock TensorFlow clients in processes of their own, and workers of ours for them to use."""

import pickle
import subprocess
import sys
from pathlib import Path

from tensorwire._cli import binary_path, worker_environment
from tests.stock.servers import ENVIRONMENT


class StockClient:
    """Runs the functions of `tests.stock.client`, since a process can join only one cluster."""

    def __init__(self, *, onednn=False):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tests.stock.client"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[2],
            env=ENVIRONMENT | {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn))},
        )

    def start(self, name, *args):
        pickle.dump((name, args), self.process.stdin)
        self.process.stdin.flush()

    def result(self):
        try:
            value, trace = pickle.load(self.process.stdout)
        except BaseException:  # after a timeout its replies would be out of step
            self.process.kill()
            raise
        assert trace is None, trace
        return value

    def run(self, name, *args):
        self.start(name, *args)
        return self.result()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class OurWorker:
    """A worker without credentials, which a stock client could not show."""

    def __init__(self, *options):
        self.address, self.options = "127.0.0.1:0", options
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [binary_path(), "worker", "--launched", "--listen", self.address, *self.options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=worker_environment(),
            text=True,
        )
        self.address = self.process.stdout.readline().split()[-1]

    def wait_for_log(self, text):
        assert any(text in line for line in self.process.stderr)

    def kill(self):
        with self.process:
            self.process.kill()
