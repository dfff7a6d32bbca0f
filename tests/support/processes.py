"""Servers that tests run as child processes."""

import socket
import subprocess
import time
from contextlib import suppress

from tests.support.needs import ROOT


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, timeout=90, ignoring=()):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"still false after {timeout} s: {condition}")


class Process:
    """A command that can be stopped and started again. Its output goes to a file."""

    def __init__(self, command, output, port=None, env=None):
        self.command = [str(part) for part in command]
        self.output = output
        self.port = port
        self.env = env
        self.child = None

    def start(self):
        self.output.parent.mkdir(parents=True, exist_ok=True)
        with self.output.open("ab") as file:
            self.child = subprocess.Popen(
                self.command, stdout=file, stderr=file, env=self.env, cwd=ROOT
            )
        return self

    def listening(self, timeout=90):
        def check():
            assert self.running, self.output.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(check, timeout)
        return self

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    def stop(self):
        self.child.terminate()
        return self.child.wait(60)

    def kill(self):
        if self.running:
            self.child.kill()
            self.child.wait()
