"""Child processes that stream messages to their parent and never outlive it.

`multiprocessing` would re-run a calling script that lacks a main guard, and cannot give each child
its own environment. Entry points are strings ("module:function"), so the parent never imports
torch or OpenGL.
"""

import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NoReturn, Self, TypeVar

import psutil

from studio.errors import StudioError, describe_error
from studio.jobs import Job, suspend_garbage_collection

MessageT = TypeVar("MessageT")

MAX_QUEUED_MESSAGES = 64  # workers block when the parent's queue is full
CLEANUP_TIMEOUT_S = 20  # after which a worker is killed
WORKER_CODE = f"from {__name__} import run_worker; run_worker()"


@dataclass(frozen=True)
class WorkerResult:
    """A worker's last message, with the return value of its entry point."""

    result: Any


@dataclass(frozen=True)
class WorkerWarning:
    """A warning for the user, which `ProcessGroup.wait_for_message` passes to its job."""

    text: str


class ProcessLostError(StudioError):
    """Raised when a worker exits without a result: it was killed, or its machine is unreachable."""


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def lower_priority() -> None:
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(10)


def _write_message(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


class WorkerProcess:
    """The parent's handle on one worker process."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self._entry_point_sent = threading.Event()

    def send_entry_point(self, entry_point: str, arguments: tuple[object, ...]) -> None:
        """Send `entry_point` and `arguments` to the worker as its first message.

        The write may block until the worker starts, so this method is called on the reader thread.
        """
        self._send_if_open((entry_point, arguments))
        self._entry_point_sent.set()

    def send(self, message: object) -> None:
        self._entry_point_sent.wait()
        self._send_if_open(message)

    def _send_if_open(self, message: object) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # shut down, or dead, which `receive` reports
            _write_message(self.process.stdin, message)


class ProcessGroup:
    """Worker processes with one shared message queue. `name` identifies them in error messages."""

    def __init__(self, name: str, environment: Mapping[str, str] | None = None, log_path: Path | None = None):
        self._name = name
        self._environment = {**os.environ, **(environment or {})}
        self._log = log_path.open("a+b") if log_path else tempfile.TemporaryFile()  # noqa: SIM115
        self._messages: queue.Queue[tuple[WorkerProcess, Any]] = queue.Queue(MAX_QUEUED_MESSAGES)
        self._readers: dict[WorkerProcess, threading.Thread] = {}
        self._shut_down: set[WorkerProcess] = set()

    def start(self, entry_point: str, *arguments: object) -> WorkerProcess:
        """Run `entry_point(parent, *arguments)` in a new process, and return its `WorkerProcess`."""
        process = subprocess.Popen(
            self._build_command(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
            # Only the parent receives Ctrl+C: the first argument is for POSIX, the second for Windows.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        worker = WorkerProcess(process)
        self._readers[worker] = threading.Thread(
            target=self._read_messages, args=(worker, entry_point, arguments), daemon=True
        )
        self._readers[worker].start()
        return worker

    def _build_command(self) -> list[str]:
        return [sys.executable, "-P", "-c", WORKER_CODE]

    def receive(self, timeout: float = 0.1) -> tuple[WorkerProcess, Any] | tuple[None, None]:
        """Return (sender, message), or (None, None) after `timeout` seconds. Raises a worker's exception."""
        result = self.poll_message(timeout)
        if isinstance(result[1], Exception):
            raise result[1]
        return result

    def poll_message(self, timeout: float = 0.1) -> tuple[WorkerProcess, Any] | tuple[None, None]:
        """Return (sender, message), or (None, None) after `timeout` seconds.

        Unlike `receive`, return a worker's exception as the message instead of raising it.
        """
        try:
            return self._messages.get(timeout=timeout)
        except queue.Empty:
            return None, None

    def wait_for_message(self, message_type: type[MessageT], job: Job) -> MessageT:
        """Return the next message of `message_type`. Warnings go to `job`; other messages are discarded."""
        while not isinstance(message := self.receive()[1], message_type):
            if isinstance(message, WorkerWarning):
                job.warn(message.text)
            job.raise_if_stopping()
        return message

    def shutdown(self, worker: WorkerProcess) -> None:
        """Close the input of `worker`, so that it cleans up and exits. Its later messages are discarded."""
        self._shut_down.add(worker)
        assert worker.process.stdin
        with suppress(OSError):
            worker.process.stdin.close()

    def close(self) -> None:
        start_time = time.monotonic()
        for worker in self._readers:
            self.shutdown(worker)
        for worker, reader in self._readers.items():
            while reader.is_alive() and not self._can_abandon(waited_s := time.monotonic() - start_time):
                if waited_s > CLEANUP_TIMEOUT_S:
                    worker.process.kill()
                with suppress(queue.Empty):
                    self._messages.get(timeout=0.005)
        self._log.close()

    def _can_abandon(self, waited_s: float) -> bool:
        """Return whether `close` may stop waiting for a worker's cleanup after `waited_s` seconds."""
        return False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_messages(self, worker: WorkerProcess, entry_point: str, arguments: tuple[object, ...]) -> None:
        worker.send_entry_point(entry_point, arguments)
        assert worker.process.stdout
        with worker.process.stdout as pipe:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._enqueue_message(worker, message := pickle.load(pipe))
                    if isinstance(message, WorkerResult | Exception):
                        self._shut_down.add(worker)
            worker.process.wait()
        if worker not in self._shut_down:
            self._enqueue_message(worker, self._build_exit_error(worker))

    def _enqueue_message(self, worker: WorkerProcess, message: object) -> None:
        if worker not in self._shut_down:
            self._messages.put((worker, message))

    def _build_exit_error(self, worker: WorkerProcess) -> ProcessLostError:
        exit_status = worker.process.returncode
        self._log.seek(0)
        error = ProcessLostError(
            f"The {self._name} process ended unexpectedly (exit status {exit_status}), perhaps for lack of "
            "memory. What was stored is safe; try again."
        )
        error.add_note(self._log.read()[-4000:].decode(errors="replace"))
        return error


class ParentConnection:
    """A worker's connection to its parent process."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._outgoing = outgoing
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._send_lock, self._exit_lock = threading.Lock(), threading.Lock()
        self.cleanup: Callable[[], object] = lambda: None  # called before the process ends, on any thread
        threading.Thread(target=self._read_messages, args=(incoming,), daemon=True).start()

    def send(self, message: object) -> None:
        with self._send_lock:
            _write_message(self._outgoing, message)

    def warn(self, text: str | None) -> None:
        if text:
            self.send(WorkerWarning(text))

    def receive(self) -> Any:
        return self._messages.get()

    def has_message(self) -> bool:
        return not self._messages.empty()

    def exit_process(self) -> NoReturn:
        self._exit_lock.acquire()  # a second caller blocks until the process exits
        try:
            threading.Timer(CLEANUP_TIMEOUT_S, os._exit, [1]).start()
            self.cleanup()
            sys.stdout.flush()
        finally:
            os._exit(0)

    def _read_messages(self, incoming: IO[bytes]) -> None:
        try:
            while True:
                self._messages.put(pickle.load(incoming))
        finally:
            self.exit_process()  # the pipe closes however the parent ends


def run_worker() -> None:
    """Receive the entry point from the parent process, run it, and send back its result or exception."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    input_stream, output_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # library output goes to the log, not into the message pipe
    # On Windows a library that accesses standard input on import would block behind the reader thread.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    parent = ParentConnection(input_stream, output_stream)
    with suspend_garbage_collection():  # the arguments' modules are imported as they are unpickled
        entry_point, arguments = parent.receive()
    try:
        with suspend_garbage_collection():
            function = pkgutil.resolve_name(entry_point)
        parent.send(WorkerResult(function(parent, *arguments)))
    except Exception as error:
        traceback.print_exc()
        cause = describe_error(error)
        failure = StudioError(cause) if cause else RuntimeError(f"{type(error).__name__}: {error}")
        failure.add_note(traceback.format_exc())
        parent.send(failure)
    finally:
        parent.exit_process()
