"""Tests of whole adaptations, with the starter and very little work."""

import shutil
from pathlib import Path

import pytest

from studio import api
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.media.images import read_image
from studio.errors import JobStoppedError, StudioError
from studio.inference.streams.sources import parse_source
from studio.jobs import Job
from studio.models.registry import find_model, get_starter_model
from studio.models.runs import get_trained_image_ids, list_runs
from studio.workflows.adaptation.records import AdaptationSettings, Step
from studio.workflows.adaptation.store import list_adaptations, load_adaptation, set_verdict, set_view
from studio.workflows.adaptation.workflow import adapt_to_footage, resume_adaptation
from tests.capture.footage.scenes import count_target_pixels, draw_target, render_landscape, write_footage
from tests.streaming import send_content, serve_http

SETTINGS = AdaptationSettings(image_count=3, step_count=1, grid_shape=(1, 2), drone_sizes_px=[24])


def render_frame(index):
    """Return the landscape with one target that flies, and one that hovers without any motion."""
    return draw_target(draw_target(render_landscape(), 20 + 6 * index, 90)[0], 250, 30)[0]


def create_stopping_job(step):
    job = Job(lambda progress: progress.detail == step and job.stop())
    return job


@pytest.fixture(scope="session")
def adapted_directory(made_once):
    """Return a directory with a video, and a project whose adaptation to it was stopped once."""
    sources = [
        parse_source(
            made_once("footage", lambda path: write_footage(path / "yard.mp4", render_frame)) / "yard.mp4"
        )
    ]

    def adapt(directory):
        with Project(directory, create=True) as project:
            with pytest.raises(JobStoppedError, match="resume"):
                adapt_to_footage(project, sources, create_stopping_job(Step.CAPTURE), SETTINGS)
            assert not list_adaptations(project)[0].is_finished and not list_runs(project)
            progress = []
            adapt_to_footage(project, sources, Job(progress.append))
            assert [item.done for item in progress] == sorted(item.done for item in progress)

    return made_once("adapted", adapt)


@pytest.fixture
def adapted(adapted_directory, tmp_path):
    with Project(shutil.copytree(adapted_directory, tmp_path / "o'neil's camera")) as project:
        yield project


def test_the_command_reports_a_finished_adaptation_without_repeating_it(adapted, simd3):
    [adaptation] = list_adaptations(adapted)
    output = simd3("adapt", adapted.directory, *adaptation.video_names, "--json")
    [run] = list_runs(adapted)
    assert (output["run"], run.status) == (run.name, "finished")
    assert Path(output["weights"]) == (get_starter_model().path if output["starter_kept"] else run.weights)
    model = find_model(adapted, run.name)
    assert model.digest != get_starter_model().digest
    assert model.thresholds.by_class == output["after"]["thresholds"]
    assert [len(output[key]["smallest_drones_px"][0]) for key in ("before", "after")] == [2, 2]
    assert all(Path(crop).is_file() for track in output["doubtful_tracks"] for crop in track["crops"])
    assert "False alarms an hour" in api.adapt(adapted, adaptation.video_names).summary
    assert simd3("check", adapted.directory)


def test_no_training_image_shows_a_real_target_outside_a_box(adapted):
    images = adapted.list_images_by_id(list(get_trained_image_ids(adapted, list_runs(adapted)[0])))
    assert len(images) > SETTINGS.image_count
    for image in images:
        pixels = read_image(adapted.file_of(image)).copy()
        for box in adapted.boxes(image.id):
            pixels[int(box.y1) : int(box.y2) + 1, int(box.x1) : int(box.x2) + 1] = 0
        assert count_target_pixels(pixels) < 10, image.name


def test_a_verdict_becomes_training_images_and_can_be_changed(adapted):
    def list_images(source):
        return adapted.images(Selection(sources=(f"camera1-{source}",)))

    track = load_adaptation(adapted, "camera1").doubtful_tracks[0]
    for verdict in ("drone", "neither"):
        assert set_verdict(adapted, "camera1", track.id, verdict).is_outdated
        with pytest.raises(JobStoppedError):
            resume_adaptation(adapted, "camera1", create_stopping_job(Step.TRAINING))
    assert {image.status for image in list_images("drones")} == {"rejected"}
    assert all(not box.ignored for box in adapted.boxes(list_images("drones")[0].id)[-1:])
    negatives = [read_image(adapted.file_of(image)) for image in list_images("false-alarms")]
    assert sum(count_target_pixels(pixels) > 50 for pixels in negatives) >= len(track.crops)


def test_only_a_changed_view_outdates_the_result(adapted):
    view = load_adaptation(adapted, "camera1").view
    assert set_view(adapted, "camera1", view.horizon, None).is_finished
    assert set_view(adapted, "camera1", None, 20).is_outdated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "too short"),
        (("--fov", "nan"), "field of view"),
        (("--confirm", "bird"), "track's id"),
        (("--confirm", "1=kite"), "not 'kite'"),
        (("--confirm", "1=bird"), "no doubtful tracks"),
    ],
)
def test_bad_input_is_named_and_leaves_no_adaptation(project, simd3, tmp_path, options, message):
    path = write_footage(tmp_path / "short.mp4", render_frame, 1)
    assert message in simd3("adapt", project.directory, path, *options, status=1)
    assert not list(project.directory.glob("adaptations/camera*"))


def test_a_stream_is_recorded_into_the_project_without_its_password(project, tmp_path):
    content = write_footage(tmp_path / "stream.ts", render_frame, 8).read_bytes()
    with serve_http(lambda handler, _: send_content(handler, content, has_length=True)) as url:
        source, settings = (
            parse_source(url.replace("//", "//admin:secret@")),
            SETTINGS.replace(stream_duration_s=5),
        )
        with pytest.raises(JobStoppedError):
            adapt_to_footage(project, [source], create_stopping_job(Step.TRACKING), settings)
    assert list_adaptations(project)[0].view.width == render_landscape().shape[1]
    paths = [path for path in project.directory.rglob("*") if path.is_file()]
    assert any(path.suffix == ".mp4" for path in paths)
    assert not any(b"secret" in path.read_bytes() or "secret" in path.name for path in paths)


def test_changed_footage_is_not_resumed(project, tmp_path):
    path = write_footage(tmp_path / "yard.mp4", render_frame)
    with pytest.raises(JobStoppedError):
        adapt_to_footage(project, [parse_source(path)], create_stopping_job(Step.TRACKING), SETTINGS)
    write_footage(path, render_frame, 5)
    with pytest.raises(StudioError, match="moved or changed"):
        resume_adaptation(project, "camera1", Job())
