import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.dataset.media.images import read_image
from studio.dataset.records import DRONE, Box
from studio.errors import StudioError
from studio.review.box_fitting import fit_box_to_object
from studio.review.crops import crop_square, read_crops
from tests.clips import render_boxes
from tests.samples import HEIGHT, WIDTH

ENCODER_OPTIONS = {"plain.jpg": [], "progressive.jpg": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], "lossless.png": []}
sides, margin_sizes = st.integers(5, 60), st.floats(0, 6)


@given(st.integers(0, WIDTH - 60), st.integers(0, HEIGHT - 60), sides, sides, st.tuples(*[margin_sizes] * 4))
def test_a_loose_box_is_tightened_to_its_object_also_at_the_edge(x, y, width, height, margins):
    corners = x, y, x + width, y + height
    loose_corners = np.clip(np.add(corners, np.multiply(margins, (-1, -1, 1, 1))), 0, (WIDTH, HEIGHT) * 2)
    assert fit_box_to_object(render_boxes([Box(DRONE, *corners)]), tuple(loose_corners)) == corners


def test_tightening_finds_no_object_on_a_uniform_background():
    assert fit_box_to_object(render_boxes([]), (50, 50, 80, 70)) is None
    assert fit_box_to_object(render_boxes([]), (0, 0, WIDTH, HEIGHT)) is None


@pytest.fixture(scope="module")
def image_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    pixels = cv2.resize(np.random.default_rng(0).integers(256, size=(18, 32, 3), dtype=np.uint8), (320, 180))
    for name, options in ENCODER_OPTIONS.items():
        cv2.imwrite(directory / name, pixels, options)
    cv2.imwrite(directory / "grey.jpg", pixels[..., 0])
    return sorted(directory.iterdir())


@given(st.lists(st.tuples(st.integers(-7, 313), st.integers(-7, 173), st.integers(14, 99)), min_size=1))
def test_partial_jpeg_decoding_gives_the_same_crops_as_full_decoding(image_paths, squares):
    for path in image_paths:
        full_image = read_image(path)
        for crop, square in zip(read_crops(path, squares), squares, strict=True):
            assert np.abs(crop.astype(int) - crop_square(full_image, square)).max() <= 2


@pytest.mark.parametrize(("length", "cause"), [(0, "damaged"), (300, "damaged"), (None, "missing")])
def test_a_file_that_cannot_be_cropped_is_named_with_the_cause(image_paths, tmp_path, length, cause):
    if length is not None:
        (tmp_path / "a.jpg").write_bytes(image_paths[2].read_bytes()[:length])
    with pytest.raises(StudioError, match=rf"a\.jpg is {cause}"):
        read_crops(tmp_path / "a.jpg", [(0, 0, 20)])
