import json
import os
import shutil
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
from filelock import FileLock
from hypothesis import settings

from studio import api
from studio.capture.airsim.address import Address
from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.level_connection import get_lock_path
from studio.capture.airsim.settings import format_settings
from studio.capture.campaigns.campaign import capture_campaign
from studio.cli.main import main
from studio.dataset.database.project import Project
from studio.dataset.files import replace_directory_atomic
from studio.models.training_options import TrainingOptions
from studio.train.supervisor import train_detector
from tests.clips import add_clip, make_frame_boxes
from tests.fork_server.plugin import SOCKET_VARIABLE, run_fork_server, use_fork_server
from tests.samples import make_small_plan, write_files
from tests.standin.server import FakeAirSimServer

os.environ["QT_QPA_PLATFORM"] = "offscreen"
# Each parallel worker gets separate cores, so that the threads of two trainings do not contend.
if (XDIST_WORKER := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores, worker_count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(
        0, cores[int(XDIST_WORKER.removeprefix("gw")) % worker_count :: worker_count] or cores
    )
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    if SOCKET_VARIABLE in os.environ:
        use_fork_server(cleanup.enter_context(pytest.MonkeyPatch.context()))
    elif config.getoption("numprocesses", 0) and sys.platform == "linux":
        cleanup.enter_context(run_fork_server())


@pytest.fixture(autouse=True)
def process_leak_check():
    yield
    assert psutil.Process().children(recursive=True) == []


@pytest.fixture(autouse=True, scope="session")
def isolated_model_directories(tmp_path_factory):
    os.environ["SIMD3_PRETRAINED"] = str(tmp_path_factory.mktemp("pretrained"))
    os.environ["SIMD3_THRESHOLDS"] = str(tmp_path_factory.mktemp("thresholds"))


@pytest.fixture(autouse=True, scope="session")
def onnx_cache_directory(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    os.environ["SIMD3_CACHE"] = str((base.parent if XDIST_WORKER else base) / "cache")


@pytest.fixture(scope="session")
def starter_onnx_cache(made_once):
    """Convert the starter model to ONNX, so that the conversion does not count against a test's timeout."""

    def detect_once(directory):
        api.detect("starter", write_files(directory, {"sky.jpg": None}) / "sky.jpg")

    made_once("starter-conversion", detect_once)


@pytest.fixture
def large_disk(monkeypatch):
    """Report 1 TB of free space, for a test that starts a large capture and stops it at once."""
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1e12))


@pytest.fixture
def standin():
    """Yield a function that starts a fake AirSim server, by default with the rig of `make_small_plan`."""
    servers = []

    def start(dialect="airsim", settings=None, **faults):
        servers.append(
            FakeAirSimServer(
                dialect, settings or format_settings(DIALECTS[dialect], make_small_plan().rig), **faults
            )
        )
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        get_lock_path(Address(port=server.port)).unlink(missing_ok=True)


@pytest.fixture
def simd3(capfd, tmp_path, monkeypatch):
    """Return a function that runs a `simd3` command in `tmp_path` and asserts its exit `status`.

    The function returns the parsed output if --json is given, and otherwise stdout followed by stderr.
    """
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        actual_status = main([str(argument) for argument in arguments])
        output, run.errors = capfd.readouterr()
        assert actual_status == status, run.errors
        return json.loads(output) if "--json" in arguments and output else output + run.errors

    return run


@pytest.fixture
def project(tmp_path):
    """Yield an empty project, in a directory whose name has quotes, a space and a non-ASCII letter."""
    with Project(tmp_path / "o'neil's prøject", create=True) as project:
        yield project


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Return a function `(name, create)` that returns a directory shared by all pytest workers.

    Only the first call for a `name` runs `create` to fill the directory.
    """
    shared_directory = (
        tmp_path_factory.getbasetemp().parent if XDIST_WORKER else tmp_path_factory.getbasetemp()
    )

    def get_directory(name, create):
        with FileLock(shared_directory / f"{name}.lock"):
            if not (shared_directory / name).exists():
                with replace_directory_atomic(shared_directory / name) as temporary_directory:
                    create(temporary_directory)
        return shared_directory / name

    return get_directory


@pytest.fixture(scope="session")
def captured_directory(made_once):
    def capture(directory):
        with Project(directory, create=True) as project:
            capture_campaign(project, make_small_plan(), images=96)

    return made_once("captured", capture)


@pytest.fixture
def captured(captured_directory, tmp_path):
    """Yield a private copy of the project in `captured_directory`, which has a few rendered images."""
    with Project(shutil.copytree(captured_directory, tmp_path / "o'neil's cäpture")) as project:
        yield project


@pytest.fixture
def drawn(project):
    """Return a project with 40 images of a drawn drone and bird, on which an epoch is short."""
    for name in "abcd":
        add_clip(project, name, make_frame_boxes(10))
    return project


@pytest.fixture(scope="session")
def trained_directory(captured_directory, made_once):
    def train(directory):
        with Project(shutil.copytree(captured_directory, directory, dirs_exist_ok=True)) as project:
            train_detector(project, TrainingOptions(epochs=1))

    return made_once("trained", train)


@pytest.fixture
def trained(trained_directory, tmp_path):
    """Yield a copy of the project in `trained_directory`, with a finished and evaluated run "run1"."""
    with Project(shutil.copytree(trained_directory, tmp_path / "o'neil's rün")) as project:
        yield project
