"""Tests of AirSim capture with commonly reported faults injected into the fake server."""

import math
import socket
import time

import psutil
import pytest

from studio.capture.airsim.address import Address
from studio.capture.airsim.client import AirSimClient
from studio.capture.airsim.connection import inspect_airsim
from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.level_connection import get_lock_path
from studio.capture.airsim.settings import format_settings
from studio.capture.airsim.setup import Role
from studio.capture.campaigns.campaign import capture_campaign
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.jobs import Job
from tests.samples import (
    PLACED_ROLES,
    SPAWNED_ROLES,
    make_airsim_choice,
    make_small_plan,
    read_labels_by_name,
)
from tests.standin.server import FakeAirSimServer
from tests.standin.simulation import Simulation

ALWAYS = math.inf
IMAGE_COUNT = 36


def build_plan():
    plan = make_small_plan(keep="all")
    return plan.replace(conditions=plan.conditions.replace(weather={"fog": 1}, fog=0.02))


def run_capture(project, server, job=None, roles=PLACED_ROLES, **options):
    return capture_campaign(
        project, build_plan(), IMAGE_COUNT, simulator=make_airsim_choice(server, roles, **options), job=job
    )


def get_stored_data(project):
    return read_labels_by_name(project), {
        image.name: (image.fog, image.hour, project.file_of(image).read_bytes()) for image in project.images()
    }


@pytest.fixture(scope="module")
def expected_data(tmp_path_factory):
    """Return the labels, conditions and image bytes that a capture with no injected faults stores."""
    server = FakeAirSimServer("airsim", format_settings(DIALECTS["airsim"], build_plan().rig))
    with Project(tmp_path_factory.mktemp("unbroken"), create=True) as project:
        run_capture(project, server)
        server.kill()
        get_lock_path(Address(port=server.port)).unlink(missing_ok=True)
        assert sum(map(len, read_labels_by_name(project).values())) > 10
        return get_stored_data(project)


def make_job_with_callback(callback):
    results = []

    def on_progress(progress):
        if progress.done and not results:
            results.append(callback())

    return Job(on_progress)


@pytest.mark.parametrize(
    "faults",
    [
        {"empty_image": 2, "filler_byte": 3, "missing_image": 4},
        {"black": 7},
        {"dark_after_change": ALWAYS, "other_palette": ALWAYS},
        {"old_scene": ALWAYS},
        {"old_mask": ALWAYS},
        {"frozen": 6},
        {"frozen_scene": 6},
        {"wrong_pose": 7},
        {"blank_mask": 1},
        {"hang": 1},
        {"drop": 1},
    ],
    ids=",".join,
)
def test_a_transient_fault_does_not_change_the_stored_data(standin, project, expected_data, faults):
    server = standin()
    run_capture(project, server, make_job_with_callback(lambda: server.faults.update(faults)), timeout_s=2)
    assert all(
        remaining_count != injected_count or injected_count == ALWAYS
        for remaining_count, injected_count in zip(server.faults.values(), faults.values(), strict=True)
    )
    assert get_stored_data(project) == expected_data


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("empty_image", "invalid images: cam. gave 0×0.*render target lost"),
        ("black", "black or blank"),
        ("frozen", "masks do not show|does not appear in the mask"),
        ("frozen_scene", "are unchanged"),
        ("blank_mask", "mask is blank"),
        ("stuck_actors", "Movable"),
        ("hang", "did not answer simGetImages"),
        ("crash", "closed the connection|Cannot reach"),
    ],
)
def test_a_permanent_fault_is_reported_and_stored_data_stays_valid(
    standin, project, expected_data, fault, message
):
    server, loses_connection = standin(), fault in ("hang", "crash")
    with pytest.raises(StudioError, match=message):
        job = make_job_with_callback(lambda: server.faults.update({fault: ALWAYS}))
        run_capture(project, server, job, retry_timeout_s=0.5 if loses_connection else 60, timeout_s=2)
    assert 0 < len(project.images()) < IMAGE_COUNT
    for actual_values, expected_values in zip(get_stored_data(project), expected_data, strict=True):
        assert actual_values.items() <= expected_values.items()
    if fault == "crash":
        server.faults.clear()
        server.start()
        run_capture(project, server)
        assert get_stored_data(project) == expected_data


@pytest.mark.parametrize(
    ("dialect", "faults", "roles", "message"),
    [
        ("cosys3", {}, SPAWNED_ROLES, "spawned but never appears in the mask"),
        ("cosys4", {"spawned_unmasked": ALWAYS}, SPAWNED_ROLES, "before 3.5"),
        ("airsim", {"noisy_mask": ALWAYS}, PLACED_ROLES, "not uniform"),
        ("airsim", {"frozen_scene": ALWAYS}, PLACED_ROLES, "are unchanged"),
        ("airsim", {"spawn_crash": 1}, SPAWNED_ROLES, "stopped while spawning 'SM_Drone'"),
        ("airsim", {}, [Role(name="BP_Crow", kind="bird", blueprint=True)], "'BP_Crow' is a blueprint"),
        ("airsim", {}, [Role(name="BP_Crow", kind="bird")], "a blueprint must be placed"),
        ("cosys4", {"empty_depth": ALWAYS}, PLACED_ROLES, "empty or incomplete depth image"),
        ("airsim", {"old_version": ALWAYS}, PLACED_ROLES, "older than AirSim 1.8"),
        ("cosys4", {"other_arity": ALWAYS}, PLACED_ROLES, "Expected: 3, got: 4\n.*dialects"),
        ("airsim", {}, [Role(name="SM_Typo", kind="drone")], "no asset 'SM_Typo'"),
        ("colosseum", {}, [Role(name="Gone", kind="bird", placed=True)], "no actor called Gone"),
        ("airsim", {}, [Role(name="Tower_1", kind="drone", placed=True)], "cannot move 'Tower_1'"),
    ],
)
def test_a_simulator_that_cannot_produce_correct_labels_is_rejected(
    standin, project, dialect, faults, roles, message
):
    server = standin(dialect, **faults)
    with pytest.raises(StudioError, match=message):
        run_capture(project, server, roles=roles)
    assert not project.has_images()
    assert server.crash_count == ("spawn_crash" in faults)


def test_ineffective_weather_and_time_are_reported_and_not_recorded(standin, project):
    report = run_capture(project, standin(no_weather=ALWAYS, no_sun=ALWAYS))
    assert "weather has no effect" in report.summary and "time of day has no effect" in report.summary
    assert {(image.weather, image.fog, image.hour) for image in project.images()} == {("clear", None, None)}


def test_fog_that_hides_every_actor_is_not_reported_as_a_stale_image(standin, project):
    assert run_capture(project, standin(unseen_in_fog=ALWAYS)).images == IMAGE_COUNT
    boxes = [box for image in project.images() for box in project.boxes(image.id)]
    assert sum(box.ignored for box in boxes) > len(boxes) / 2


def test_capture_resumes_after_a_simulator_restart(standin, project, expected_data):
    server, notes = standin(), []

    def on_progress(progress):
        notes.append(progress.note)
        if progress.done and not server.crash_count:
            server.faults["crash"] = 1
        if "reconnecting" in progress.note and server.faults.pop("crash", None) is not None:
            server.start()

    run_capture(project, server, Job(on_progress))
    assert server.crash_count == 1 and get_stored_data(project) == expected_data


@pytest.mark.parametrize(
    ("faults", "paused"), [({}, True), ({"hang": ALWAYS}, False), ({"slow_destroy": ALWAYS}, False)], ids=str
)
def test_stop_returns_promptly_and_the_level_is_restored(standin, project, faults, paused):
    server, stop_times = standin(), []
    server.simulation.paused = paused

    def inject_faults_and_stop():
        server.faults.update(faults)
        time.sleep(0.3)
        job.stop()
        stop_times.append(time.monotonic())

    job = make_job_with_callback(inject_faults_and_stop)
    run_capture(project, server, job, roles=[*SPAWNED_ROLES, PLACED_ROLES[0]])
    assert time.monotonic() - stop_times[0] < 2
    psutil.wait_procs(psutil.Process().children(), timeout=20)
    level, initial_level = server.simulation, Simulation("airsim", server.settings_text, {})
    assert {name: (actor.position, actor.orientation) for name, actor in level.actors.items()} == {
        name: (actor.position, actor.orientation) for name, actor in initial_level.actors.items()
    }
    assert (level.paused, level.vehicle, level.weather, level.hour) == (
        paused,
        initial_level.vehicle,
        [0] * 8,
        12,
    )


def test_a_refused_connection_and_a_timeout_have_distinct_errors(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = Address(port=listener.getsockname()[1])
        with pytest.raises(StudioError, match=f"{address} did not answer ping"):
            inspect_airsim(address, build_plan().rig, Job(), timeout_s=1)
        monkeypatch.setattr("studio.capture.airsim.client.PROJECT_AIRSIM_PORTS", [address.port])
        with pytest.raises(StudioError, match="Project AirSim, which is not supported"):
            AirSimClient(address, timeout_s=1)
    with pytest.raises(StudioError, match=f"Cannot reach AirSim at {address}"):
        inspect_airsim(address, build_plan().rig, Job())
