"""Weights files from the classes of the first release must load, and give the detections that it gave.

Each file in data/ is a network of six narrow layers, trained briefly on images like `draw_sky_image`'s.
"""

from pathlib import Path

import cv2
import pytest

from studio import api
from tests.compatibility.sky_image import draw_sky_image

DATA_DIRECTORY = Path(__file__).parent / "data"
MIN_CONFIDENCE, CONFIDENCE_TOLERANCE, CORNER_TOLERANCE_PX = 0.02, 0.002, 0.1
EXPECTED_DETECTIONS = {
    "c3b-a.pt": [
        ("bird", 0.835251, (169.54, 119.8, 189.27, 133.67)),
        ("drone", 0.764684, (40.9, 30.5, 64.64, 45.44)),
    ],
    "c3b-b.pt": [
        ("bird", 0.772904, (168.93, 120.01, 191.2, 133.2)),
        ("drone", 0.721463, (40.34, 30.44, 64.31, 45.97)),
    ],
    # Its `transfer` flag selects multi-scale inference and crop refinement.
    "transfer.pt": [
        ("drone", 0.843688, (40.01, 30.31, 63.65, 46.03)),
        ("bird", 0.70948, (169.92, 119.46, 190.54, 133.74)),
    ],
}


@pytest.mark.parametrize("file_name", EXPECTED_DETECTIONS)
def test_released_weights_give_the_released_detections(file_name, tmp_path):
    cv2.imwrite(str(image_path := tmp_path / "sky.png"), draw_sky_image())
    detections = api.detect(DATA_DIRECTORY / file_name, image_path, confidence=MIN_CONFIDENCE)
    assert detections == [
        {
            "image": str(image_path),
            "class": class_name,
            "confidence": pytest.approx(confidence, abs=CONFIDENCE_TOLERANCE),
            "box": pytest.approx(corners, abs=CORNER_TOLERANCE_PX),
            "threshold": MIN_CONFIDENCE,
        }
        for class_name, confidence, corners in EXPECTED_DETECTIONS[file_name]
    ]
