"""Usage: server.py DESCRIPTOR. Forks a worker for each connection to the listening socket DESCRIPTOR."""

import gc
import marshal
import os
import select
import signal
import socket
import sys
import tempfile
from importlib import import_module

PRELOADED_MODULES = ("torch", "torchvision", "onnx", "onnxruntime.quantization", "cv2", "sqlite_utils")


def run_worker(connection):
    """Adopt the streams, environment and CPU affinity of the proxy at `connection`, and run its code."""
    for target, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    with connection, connection.makefile("rb") as stream:
        code, environment, cores = marshal.load(stream)
    os.environ.clear()
    os.environ.update(environment)
    os.sched_setaffinity(0, cores)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv, tempfile.tempdir = ["-c"], None
    sys.modules["torch"].set_num_threads(len(cores))
    gc.enable()
    exec(code, {})


def supervise_worker(connection):
    """Fork a worker, and send its exit status to `connection`. Kill the worker if `connection` closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    exit_reader, exit_writer = os.pipe()  # reaches end of file when the worker exits
    if not (pid := os.fork()):
        run_worker(connection)
        sys.exit()
    os.close(exit_writer)
    poller = select.poll()
    poller.register(connection, select.POLLRDHUP)
    poller.register(exit_reader, select.POLLIN)
    poller.poll()
    os.kill(pid, signal.SIGKILL)  # has no effect on the status of a worker that is exiting already
    connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def serve(listener):
    """Accept connections to `listener` until standard input closes."""
    gc.disable()
    for name in PRELOADED_MODULES:
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps the supervisors
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if not os.fork():
                try:
                    listener.close()
                    supervise_worker(connection)
                finally:
                    os._exit(1)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
