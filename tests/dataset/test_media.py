import av
import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif
import pytest

from studio.capture.assets.backdrop_images import read_backdrop_image
from studio.dataset.files import ParseError
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.media.images import read_image
from studio.dataset.media.normalization import read_metadata, read_normalised_image
from studio.dataset.media.probe import probe_content
from studio.dataset.media.value_range import ValueRange, scale_to_uint8, share_value_ranges

TARGET = np.s_[20:26, 30:38]


def write_photograph(path, orientation=1):
    """Write an image with a red corner and the EXIF `orientation`, and return it as displayed, in BGR."""
    pixels = np.full((64, 96, 3), 40, np.uint8)
    pixels[:32, :32, 0] = 240
    image = PIL.Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    pillow_heif.register_heif_opener()
    image.save(path, exif=image.getexif().tobytes(), quality=90)
    return np.asarray(PIL.ImageOps.exif_transpose(image))[..., ::-1]


def create_thermal_frame(offset=30_000, target_excess=300, seed=0):
    frame = np.random.default_rng(seed).normal(offset, 4, (80, 100)) + np.arange(80)[:, None]
    frame[TARGET] += target_excess
    return frame


def measure_contrast(image):
    return abs(image[TARGET].mean() - np.median(image))


@pytest.mark.parametrize("suffix", [".HEIC", ".avif"])
@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_heic_and_avif_are_read_upright(tmp_path, suffix, orientation):
    expected = write_photograph(path := tmp_path / f"a{suffix}", orientation)
    metadata = read_metadata(str(path), probe_content(path.read_bytes(), False))
    assert (metadata.height, metadata.width, metadata.is_canonical) == (*expected.shape[:2], False)
    for image in (read_normalised_image(str(path)), read_backdrop_image(path)):
        assert np.abs(image.astype(int) - expected).mean() < 4


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
@pytest.mark.parametrize("kept_fraction", [0.3, 0.9])
def test_a_truncated_heic_or_avif_is_reported(tmp_path, suffix, kept_fraction):
    write_photograph(path := tmp_path / f"a{suffix}")
    path.write_bytes(content := path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(ParseError, match="damaged"):
        read_metadata(str(path), probe_content(content, False))


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("counts.png", lambda frame: frame.astype(np.uint16)),
        ("three-channels.png", lambda frame: np.dstack([frame.astype(np.uint16)] * 3)),
        ("three-channels.tif", lambda frame: np.dstack([frame.astype(np.uint16)] * 3)),
        ("signed.tif", lambda frame: (frame - 31_000).astype(np.int16)),
        ("celsius.tif", lambda frame: (frame / 100 - 310).astype(np.float32)),
        ("kelvin.tif", lambda frame: frame / 100),
        ("fraction.tif", lambda frame: (frame / 65535).astype(np.float32)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_thermal_image_keeps_its_contrast(tmp_path, name, convert):
    cv2.imwrite(str(path := tmp_path / name), convert(create_thermal_frame()))
    for image in (read_normalised_image(str(path)), read_backdrop_image(path)):
        assert measure_contrast(image) > 150
        assert image[-5:].mean() - image[:5].mean() > 40, "the sky's gradient is visible too"


@pytest.mark.parametrize(
    ("region", "value"),
    [
        (np.s_[5:70:9, 7], 65535),
        (np.s_[5:70:9, 7], 1),
        (np.s_[:, :20], 0),
        (np.s_[:, :20], np.nan),
        (np.s_[:, :20], -9999),
        (np.s_[60:67, 60:67], 60_000),
    ],
    ids=["hot pixels", "dead pixels", "black border", "NaN", "no data", "sun"],
)
def test_outliers_do_not_flatten_a_thermal_image(region, value):
    frame = create_thermal_frame()
    frame[region] = value
    assert measure_contrast(scale_to_uint8(frame)) > 100


def test_a_colour_photograph_with_16_bits_keeps_its_colours(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((8, 8, 3), (200 * 257, 150 * 257, 100 * 257), np.uint16))
    assert read_normalised_image(str(tmp_path / "a.png"))[0, 0].tolist() == [200, 150, 100]


def test_frames_share_a_range_unless_their_values_are_far_apart():
    ranges = [ValueRange(100, 120), ValueRange(9000, 9050), ValueRange(90, 300), ValueRange(110, 130)]
    assert share_value_ranges(ranges) == [(90, 300), (9000, 9050), (90, 300), (90, 300)]


def test_the_thermal_frames_of_a_clip_are_imported_on_one_scale(project, tmp_path):
    (source := tmp_path / "source").mkdir()
    for clip, offset in {"day": 30_000, "night": 29_800}.items():
        for index, excess in enumerate([0, 100, 200]):
            frame = create_thermal_frame(offset, excess, seed=index)
            cv2.imwrite(str(source / f"{clip}_{index}.png"), frame.astype(np.uint16))
    assert import_dataset(project, source).problems == []
    frames = [read_image(project.file_of(image)) for image in project.images()]
    assert len(frames) == 6 and np.ptp([np.median(frame) for frame in frames]) < 8
    assert [measure_contrast(frame) for frame in frames] == pytest.approx([17, 85, 190] * 2, abs=15)


def test_a_camera_card_is_imported_whole(project, tmp_path):
    (source := tmp_path / "DCIM").mkdir()
    write_photograph(source / "IMG_0001.HEIC", orientation=6)
    write_photograph(source / "IMG_0002.avif", orientation=8)
    for name in ("00000.MTS", "recording.ts"):
        with av.open(source / name, "w", "mpegts") as container:
            stream = container.add_stream("mpeg2video", 25, width=128, height=64)
            for pixels in np.random.default_rng(0).integers(256, size=(3, 64, 128, 3), dtype=np.uint8):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            container.mux(stream.encode())
    assert import_dataset(project, source, ImportOptions(stride=1)).problems == []
    shapes = sorted(read_image(project.file_of(image)).shape[:2] for image in project.images())
    assert shapes == [(64, 128)] * 6 + [(96, 64)] * 2
