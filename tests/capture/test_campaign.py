import errno
import os
import signal
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest

from studio.capture.campaigns.campaign import capture_campaign, estimate_campaign
from studio.capture.campaigns.tasks import MAX_BATCH_IMAGES
from studio.capture.plans.plan_file import load_plan
from studio.dataset.check import check_project
from studio.dataset.database.project import Project
from studio.dataset.database.statistics import compute_statistics
from studio.dataset.media.images import read_image
from studio.errors import StudioError
from studio.jobs import Job
from tests.samples import HEIGHT, WIDTH, make_small_plan, read_labels_by_name


def test_a_small_campaign_is_exact_varied_and_split(captured):
    stats = compute_statistics(captured)
    assert stats.images == 96
    assert len(stats.cameras) == 6 and len(stats.environments) == 4
    assert min(stats.boxes.values()) > 10
    assert stats.splits["train"] > stats.splits["val"] > 0
    assert 0 < stats.composition["empty"] <= 10
    assert (
        max(Counter(image.background_key for image in captured.images()).values())
        <= make_small_plan().images_per_backdrop
    )
    assert read_image(captured.file_of(captured.images()[0])).shape == (HEIGHT, WIDTH, 3)
    assert check_project(captured).ok


def test_stopping_and_extending_with_one_worker_gives_the_same_campaign(project, captured):
    job = Job(lambda progress: progress.done and job.stop())
    assert 0 < capture_campaign(project, make_small_plan(), 200, workers=1, job=job).images < 40
    assert capture_campaign(project, make_small_plan(), 40, workers=1).images == len(project.images()) == 40
    assert capture_campaign(project, make_small_plan(), 96, workers=1).added == 56
    assert read_labels_by_name(project) == read_labels_by_name(captured)
    assert "new seed" in capture_campaign(project, make_small_plan(), 96).summary


PREFIX_IMAGE_COUNT = 24  # four layouts


def assert_is_prefix(project, captured):
    """Assert that `project` has `PREFIX_IMAGE_COUNT` images, with their labels in the larger `captured`."""
    labels = read_labels_by_name(project)
    assert len(labels) == PREFIX_IMAGE_COUNT and labels.items() <= read_labels_by_name(captured).items()


KILLED_CAPTURE = """
import os, sys
from studio.capture.campaigns.campaign import capture_campaign
from studio.dataset.database.project import Project
from studio.jobs import Job
from tests.samples import make_small_plan
job = Job(lambda progress: progress.done > 6 and os.kill(os.getpid(), 9))
capture_campaign(Project(sys.argv[1]), make_small_plan(), int(sys.argv[2]), job=job)
"""


def test_a_killed_capture_resumes_with_the_same_call(project, captured, pytestconfig):
    process = subprocess.run(
        [sys.executable, "-c", KILLED_CAPTURE, project.directory, str(PREFIX_IMAGE_COUNT)],
        cwd=pytestconfig.rootpath,
    )
    assert process.returncode == -signal.SIGKILL
    assert check_project(project).ok
    assert 0 < capture_campaign(project, make_small_plan(), PREFIX_IMAGE_COUNT).added < PREFIX_IMAGE_COUNT
    assert_is_prefix(project, captured)


def test_a_full_disk_loses_no_stored_images(project, captured, monkeypatch):
    remaining_writes = iter(range(MAX_BATCH_IMAGES))  # enough for the first batch, whatever its size

    def fsync_until_full(_):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync_until_full)
        capture_campaign(project, make_small_plan(), PREFIX_IMAGE_COUNT)
    assert project.has_images() and check_project(project).ok
    capture_campaign(project, make_small_plan(), PREFIX_IMAGE_COUNT)
    assert_is_prefix(project, captured)
    assert check_project(project).stray_files == []


def test_a_killed_worker_is_replaced_and_final_counts_match_the_plan(project, captured):
    states = []

    def kill_worker_once(progress):
        if progress.done > 6 and not states:
            psutil.Process().children()[0].kill()
        states.extend([progress.detail] * (progress.done > 6))

    report = capture_campaign(
        project, make_small_plan(), PREFIX_IMAGE_COUNT, workers=1, job=Job(kill_worker_once)
    )
    assert "worker was lost" in report.summary
    assert_is_prefix(project, captured)
    counts = {count.name: count for count in states[-1].counts}
    composition = compute_statistics(project).composition
    assert (counts["Images"].stored, counts["Images"].requested, states[-1].worker_count) == (
        PREFIX_IMAGE_COUNT,
        PREFIX_IMAGE_COUNT,
        1,
    )
    assert (counts["Both"].stored, counts["Empty"].stored) == (composition["both"], composition["empty"])


def test_repeated_worker_crashes_abort_the_capture(project):
    job = Job(lambda _: [child.kill() for child in psutil.Process().children()])
    with pytest.raises(StudioError, match="rendering process ended unexpectedly"):
        capture_campaign(project, make_small_plan(), 96, workers=2, job=job)


def test_insufficient_disk_space_is_reported_before_capture(project, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=500e6))
    with pytest.raises(StudioError, match=r"too full.* 500 MB is free"):
        capture_campaign(project, load_plan(), 3000)


def test_concurrent_capture_of_one_campaign_is_rejected(project):
    def capture_again(_):
        with Project(project.directory) as second_project:
            capture_campaign(second_project, make_small_plan(), 6)

    with pytest.raises(StudioError, match="is being captured"):
        capture_campaign(project, make_small_plan(), 6, job=Job(capture_again))


def test_keeping_all_views_gives_every_camera_the_same_timestamps(project):
    plan = make_small_plan(keep="all")
    capture_campaign(project, plan.replace(rig=plan.rig.replace(cameras=4, fov_deg=90)), 16)
    image_counts = Counter((image.sequence_id, image.time_s) for image in project.images())
    assert list(image_counts.values()) == [4] * 4


def test_a_plan_whose_targets_are_never_visible_is_an_error(project):
    plan = make_small_plan()
    out_of_view_ranges = {"altitude_m": 900, "radius_m": 5}
    plan = plan.replace(
        drones=plan.drones.replace(**out_of_view_ranges), birds=plan.birds.replace(**out_of_view_ranges)
    )
    with pytest.raises(StudioError, match="no camera sees a target"):
        capture_campaign(project, plan, 6)


@pytest.mark.usefixtures("large_disk")
def test_the_default_plan_has_the_released_campaign_key(project):
    job = Job()
    job.stop()
    capture_campaign(project, load_plan().replace(clutter_share="any"), job=job, workers=1)
    assert project.query_value("SELECT key FROM sources") == "01c501b828779fce"


def test_a_campaign_stored_without_a_clutter_share_resumes_with_its_stored_paths(project):
    plan = make_small_plan(name="mine")
    capture_campaign(project, plan, 2, workers=1)
    with project.transaction():
        project.db.execute("UPDATE sources SET details = json_remove(details, '$.plan.clutter_share')")
        project.db.execute(
            "UPDATE sequences SET scenario = json_set(scenario, '$.actors[0].path.radius_m', 9.5)"
        )
    report = capture_campaign(project, plan.replace(clutter_share=load_plan().clutter_share), 4, workers=1)
    assert (report.added, report.images) == (2, 4) and "continues without it" in report.summary
    assert (
        project.query_value("SELECT json_extract(scenario, '$.actors[0].path.radius_m') FROM sequences")
        == 9.5
    )
    assert estimate_campaign(project, plan.replace(clutter_share=0.9), 4).images == 4
