import cv2
import numpy as np
import pytest

from studio.capture.assets.catalogue import load_catalogue
from studio.capture.footage import camera_estimation
from studio.capture.footage.analysis import analyze_footage
from studio.capture.footage.backgrounds import read_view_image
from studio.capture.footage.decoding import read_segment_frames
from studio.capture.footage.segments import select_segments
from studio.capture.footage.tiles import list_tiles
from studio.capture.scene.camera_model import CameraModel, ImageProcessor
from studio.capture.scene.layered_image import LayeredImage
from studio.dataset.media.images import read_image
from studio.dataset.media.video import FrameClock
from studio.errors import StudioError
from studio.jobs import Job
from tests.capture.footage.scenes import (
    HEIGHT,
    SKY_BGR,
    SKYLINE_ROW,
    WIDTH,
    count_target_pixels,
    draw_target,
    render_landscape,
    write_footage,
)
from tests.videos import write_video

LANDSCAPE, PANORAMA = render_landscape(), render_landscape(1200)
SKY = np.full_like(LANDSCAPE, SKY_BGR)


def crop_panorama(left):
    return PANORAMA[:, left : left + WIDTH]


def to_grey(image):
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def render_flock(index):
    image = SKY.copy()
    for x, y in np.random.default_rng(0).integers(0, (WIDTH, HEIGHT), (30, 2)).tolist():
        cv2.circle(image, ((x + 4 * index) % WIDTH, y), 1, (20, 20, 20), -1)
    return image


def render_zoom(index):
    matrix = cv2.getRotationMatrix2D((WIDTH / 2, 200), 0, 1.03 ** (index % 15))
    return cv2.warpAffine(LANDSCAPE, matrix, (WIDTH, HEIGHT))


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    path = tmp_path_factory.mktemp("footage") / "gate.mp4"
    write_footage(path, lambda index: draw_target(LANDSCAPE, 10 * index, 50)[0])
    [view] = analyze_footage([path])
    return view


def test_a_view_has_the_size_and_sky_of_its_video(view):
    assert (view.width, view.height, view.start_s, view.end_s) == (WIDTH, HEIGHT, 0, 6)
    assert view.get_sky_mask(WIDTH, HEIGHT).sum(axis=0) == pytest.approx(SKYLINE_ROW, abs=4)
    assert view.horizon == pytest.approx(SKYLINE_ROW / HEIGHT, abs=0.03)
    assert view.tilt_deg > 0 > view.replace(horizon=0.3).tilt_deg
    assert view.replace(horizon=0.5, fov_deg=20).key == view.key


def test_the_view_image_has_no_moving_object(view):
    assert np.abs(read_view_image(view).astype(int) - LANDSCAPE)[:100].max() < 12


@pytest.mark.parametrize(
    ("render_frame", "skyline", "is_grey"),
    [
        pytest.param(lambda index: crop_panorama(index * 7 % 5), 0.7, False, id="jitter"),
        pytest.param(lambda _: SKY, 1, False, id="plain sky"),
        pytest.param(render_flock, 1, False, id="flock"),
        pytest.param(
            lambda index: cv2.convertScaleAbs(LANDSCAPE, alpha=0.3 - index / 250), 0.7, False, id="dusk"
        ),
        pytest.param(lambda _: to_grey(LANDSCAPE), 0.7, True, id="grey"),
        pytest.param(lambda _: 255 - to_grey(LANDSCAPE), 0.7, True, id="thermal"),
    ],
)
def test_difficult_footage_is_one_view(tmp_path, render_frame, skyline, is_grey):
    [view] = analyze_footage([write_footage(tmp_path / "clip.mp4", render_frame)])
    assert (view.start_s, view.end_s, view.is_grey) == (0, 6, is_grey)
    assert np.median(view.skyline) == pytest.approx(skyline, abs=0.03)


@pytest.mark.parametrize(
    ("render_frame", "duration_s", "cause"),
    [
        pytest.param(lambda index: crop_panorama(25 * index), 6, "the camera moves", id="fast pan"),
        pytest.param(lambda index: crop_panorama(index), 9, "the camera moves", id="slow pan"),
        pytest.param(render_zoom, 6, "the camera moves", id="zoom"),
        pytest.param(lambda _: LANDSCAPE, 2, "too short: 2 s", id="short"),
        pytest.param(lambda _: LANDSCAPE // 16, 6, "too dark", id="dark"),
        pytest.param(lambda _: LANDSCAPE[:48, :64], 6, "too small: 64×48", id="small"),
    ],
)
def test_bad_footage_is_refused_with_its_cause(tmp_path, render_frame, duration_s, cause):
    with pytest.raises(StudioError, match=cause) as error:
        analyze_footage([write_footage(tmp_path / "clip.mp4", render_frame, duration_s)])
    assert "clip.mp4" in str(error.value)


def test_a_bad_video_among_good_ones_is_skipped_with_a_warning(view, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    job = Job(on_warning=lambda _: None)
    assert analyze_footage([tmp_path / "notes.mp4", view.path, view.path], job) == [view]
    [warning] = job.warnings
    assert "notes.mp4 cannot be used as footage" in warning


def test_a_cut_to_another_direction_starts_a_view(tmp_path):
    path = write_footage(tmp_path / "tour.mp4", lambda index: crop_panorama(600 * (index >= 20)), 8)
    assert [(view.start_s, view.end_s) for view in analyze_footage([path])] == [(0, 3.6), (4, 8)]


@pytest.mark.parametrize("name", ["raw.h264", "stream.ts", "live.mkv"])
def test_a_recording_of_a_stream_is_read(tmp_path, name):
    options = {"live": "1"} if name == "live.mkv" else {}
    [view] = analyze_footage([write_footage(tmp_path / name, lambda _: LANDSCAPE, **options)])
    assert view.end_s == pytest.approx(6, abs=0.3)
    [training], [held_back] = select_segments([view])
    indices = [frame.index for segment in (training, held_back) for frame in read_segment_frames(segment)]
    assert indices == list(range(30))


def test_a_truncated_video_ends_at_its_last_frame(tmp_path):
    path = write_footage(tmp_path / "cut.mp4", lambda _: LANDSCAPE, 12, movflags="faststart")
    path.write_bytes(path.read_bytes()[: int(0.65 * path.stat().st_size)])
    [view] = analyze_footage([path])
    assert 5 < view.end_s < 9


def test_a_long_video_is_sampled(tmp_path, monkeypatch):
    path = write_video(tmp_path / "long.mp4", [LANDSCAPE[120:216, :96].copy()] * 600, frame_rate=2)
    decoded_times, advance = [], FrameClock.advance
    monkeypatch.setattr(
        FrameClock, "advance", lambda *arguments: decoded_times.append(0) or advance(*arguments)
    )
    [view] = analyze_footage([path])
    assert (view.start_s, view.end_s) == (0, 300)
    assert len(decoded_times) < 200


def test_segments_are_bounded_and_the_last_are_held_back(view):
    long_view = view.replace(end_s=36_000)
    training, held_back = select_segments([view, long_view], 180)
    assert sum(segment.duration_s for segment in training + held_back) == pytest.approx(180, abs=0.1)
    assert (training[0].start_s, training[0].end_s, held_back[0].end_s) == (0, held_back[0].start_s, 6)
    assert training[1].start_s < 3600 and 20_000 < training[-1].end_s < held_back[1].start_s


@pytest.mark.parametrize("size", [(320, 240), (720, 576), (1920, 1080), (2161, 3841)])
def test_tiles_cover_each_pixel_once(view, size):
    counts = np.zeros(size[::-1], np.uint8)
    for tile in list_tiles(view.replace(width=size[0], height=size[1])):
        counts[tile.to_slices()] += 1
        assert tile.x1 % 16 == tile.y1 % 16 == 0 and max(tile.width, tile.height) < 800
    assert (counts == 1).all()


@pytest.mark.parametrize(("blur_px", "sharpen", "noise"), [(0.6, 0, 1), (0.7, 1, 2), (1.5, 0, 3)])
def test_the_camera_model_is_recovered_from_an_image(blur_px, sharpen, noise):
    chart = np.full((1280, 1280, 3), 70, np.uint8)
    for x, y in np.random.default_rng(0).integers(0, 1200, (14, 2)).tolist():
        chart[y : y + 170, x : x + 170] = 170
    chart = cv2.resize(chart, (320, 320), interpolation=cv2.INTER_AREA)
    model = CameraModel(blur_px=blur_px, sharpen=sharpen, noise=noise, contrast=0)
    image = ImageProcessor(model).apply_camera_model(LayeredImage(chart), 0)
    estimated_blur_px, estimated_sharpen = camera_estimation.estimate_optics(image)
    assert estimated_blur_px == pytest.approx(blur_px, rel=0.25)
    assert estimated_sharpen == pytest.approx(sharpen, abs=0.45)
    assert camera_estimation.estimate_noise(image) == pytest.approx(noise, rel=0.2)


def test_a_video_is_added_as_a_backdrop(view, project, simd3):
    assert simd3("add", project.directory, "backdrop", view.path, "--json") == {"name": "gate"}
    entry = load_catalogue(project.directory).backdrops["gate"]
    [path] = entry.files
    assert entry.horizons == {path.name: view.horizon}
    assert count_target_pixels(read_image(path)) == 0
    assert np.abs(read_image(path).astype(int) - LANDSCAPE).mean() < 4
