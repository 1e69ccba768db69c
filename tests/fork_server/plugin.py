"""Starts the server in pytest's main process, and directs the model processes of the tests to it."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from studio.models.process import MODEL_ENVIRONMENT
from studio.processes import WORKER_CODE, ProcessGroup

SOCKET_VARIABLE = "SIMD3_TEST_FORK_SERVER"


@contextmanager
def run_fork_server():
    """Run the server. Processes that are started meanwhile find its socket in `SOCKET_VARIABLE`."""
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        os.environ[SOCKET_VARIABLE] = socket_path = str(Path(directory, "socket"))
        listener.bind(socket_path)
        listener.listen()  # connections wait in the backlog while the server imports
        with subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("server.py"), str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | MODEL_ENVIRONMENT | {"OMP_NUM_THREADS": "1"},  # a fork loses thread pools
            process_group=0,
        ):
            listener.close()
            yield


def use_fork_server(monkeypatch):
    """Start model processes through the server, except those that need a `sitecustomize` module to run."""
    build_real_command = ProcessGroup._build_command

    def build_command(group):
        environment = group._environment
        has_hook = any(
            Path(entry, "sitecustomize.py").exists()
            for entry in environment.get("PYTHONPATH", "").split(os.pathsep)
        )
        if has_hook or not MODEL_ENVIRONMENT.items() <= environment.items():
            return build_real_command(group)
        proxy_path = Path(__file__).with_name("proxy.py")
        return [sys.executable, "-IS", str(proxy_path), environment[SOCKET_VARIABLE], WORKER_CODE]

    monkeypatch.setattr(ProcessGroup, "_build_command", build_command)
