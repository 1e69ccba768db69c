import subprocess
import sys

import psutil
import pytest

from studio.capture.rendering.worker import RenderWorkers, WorkerIdle
from studio.errors import StudioError


def test_a_killed_worker_raises_a_user_error():
    with RenderWorkers() as pool, pytest.raises(StudioError, match="rendering process ended unexpectedly"):
        worker = pool.start_worker()
        for _ in range(300):
            if isinstance(pool.receive()[1], WorkerIdle):
                worker.process.kill()


def test_a_worker_exits_when_its_parent_is_killed():
    script = (
        "from studio.capture.rendering.worker import RenderWorkers; "
        "pool = RenderWorkers(); child = pool.start_worker(); "
        "pool.receive(30); print(child.process.pid, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    _, alive_processes = psutil.wait_procs([child], timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive_processes)
