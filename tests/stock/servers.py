"""Stock `tf.distribute.Server` processes, addressed over loopback."""

import os
import signal
import socket
import subprocess
import sys

#: The environment of a process that imports TensorFlow: quiet, and with no proxy.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}

# A server takes its job and task from each context that a client creates, so these can stand in
# any place of any cluster. The process ends when its standard input does, and so with the tests.
_PROGRAM = """
import os, sys
import tensorflow as tf
server = tf.distribute.Server({"worker": [sys.argv[1]]}, protocol="grpc")
print("serving", flush=True)
sys.stdin.read()
os._exit(0)
"""


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


class StockServer:
    """One server. It starts in the background, so that several can start at once."""

    def __init__(self):
        self.address = free_address()
        self.start()

    def start(self):
        self._serving = False
        self.process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, self.address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=ENVIRONMENT,
        )
        return self

    def wait(self):
        """Returns the server once it serves."""
        self._serving = self._serving or self.process.stdout.readline() == b"serving\n"
        assert self._serving, "TensorFlow did not start; is tensorflow-cpu installed?"
        return self

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """Returns once the process is dead."""
        with self.process:
            self.process.kill()
