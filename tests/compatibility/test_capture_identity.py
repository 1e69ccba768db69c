"""Campaign keys, backdrop hashes and seeded labels. The expected values come from the first release.

A changed key prevents a stored campaign from resuming. test_campaign.py has the default plan's.
"""

from pathlib import Path

import psutil
import pytest

from studio import api
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from tests.compatibility.database import query_database
from tests.samples import SMALL_PLAN_TOML, write_files

CAMPAIGN_KEYS = {
    "demo": "dcafaeb5f1aebcb2",
    "simd3": "af5a1739f0ed457e",
    "weather": "d2c4271476a707d0",
    "transfer": "1d6c3b784e0e9513",  # this plan was edited after the first release
}
# By file name: the backdrop hash, and each box's class id and corners.
EXPECTED_IMAGES = {
    "00000_cam0_00000": ("9f1e24d0019e9e04", []),
    "00000_cam1_00000": ("c96024adf56dc4b3", []),
    "00000_cam2_00000": ("ce0aa92946e3a5e7", []),
    "00000_cam3_00000": ("cc9328434368bc6f", [(0, 178.25, 68.5, 236.75, 111.5)]),
    "00000_cam4_00000": ("d25ae66b6084f554", []),
    "00000_cam5_00000": (
        "df477f51ff98195d",
        [(1, 137.5, 80.25, 142.5, 86.75), (0, 130.0, 0.0, 177.25, 28.75)],
    ),
    "00001_cam0_00000": ("b57a94bd6b5c94ea", []),
    "00001_cam1_00000": ("a35a3f2406be3963", [(1, 279.25, 103.25, 291.25, 115.75)]),
    "00001_cam2_00000": ("6189abdcf26e65d6", [(0, 64.5, 51.0, 75.25, 55.5), (0, 131.5, 77.75, 144.5, 92.0)]),
    "00001_cam3_00000": (
        "c8490ca7921ec8b0",
        [(1, 270.25, 179.0, 271.5, 180.0), (0, 264.75, 99.5, 299.5, 125.25)],
    ),
    "00001_cam4_00000": ("47cab8e3e61d8030", [(0, 188.75, 102.0, 249.25, 154.75)]),
    "00001_cam5_00000": ("e29a232e6f871f2b", [(1, 98.0, 108.25, 102.25, 112.75)]),
}
CORNER_TOLERANCE_PX = 0.3  # another OpenGL driver can move an edge by one sample, which is 0.25 px


@pytest.mark.parametrize("plan_name", CAMPAIGN_KEYS)
@pytest.mark.usefixtures("large_disk")
def test_campaign_key_of_a_bundled_plan(project, plan_name):
    (job := api.Job()).stop()
    capture_campaign(project, load_plan(plan_name).replace(clutter_share="any"), seed=7, workers=1, job=job)
    psutil.wait_procs(psutil.Process().children())  # a stopped capture does not wait for a slow worker
    assert query_database(project.directory, "SELECT key FROM sources") == [(CAMPAIGN_KEYS[plan_name],)]


def test_seeded_capture_has_the_released_keys_backdrops_and_labels(simd3):
    Path("small.toml").write_text(f'keep = "all"\n{SMALL_PLAN_TOML}')
    simd3("capture", "p", "--plan", "small.toml", "--images", 12, "--seed", 7, "--workers", 1)
    assert query_database("p", "SELECT key FROM sources") == [("7959d001bd78371f",)]
    layout_keys = query_database("p", "SELECT key FROM layouts ORDER BY key")
    assert layout_keys == [("CityCreator-216775406247625",), ("CityPark-175948731904485",)]
    box_sql = "SELECT class_id, x1, y1, x2, y2 FROM boxes WHERE image_id = ? ORDER BY id"
    actual_images = {
        name: (backdrop, query_database("p", box_sql, image_id))
        for image_id, name, backdrop in query_database("p", "SELECT id, name, backdrop FROM images")
    }
    assert actual_images == {
        f"small-seed7_{name}.jpg": (backdrop, [pytest.approx(box, abs=CORNER_TOLERANCE_PX) for box in boxes])
        for name, (backdrop, boxes) in EXPECTED_IMAGES.items()
    }


def test_airsim_capture_has_the_released_key_and_backdrops(simd3, standin):
    """Check the backdrop hash, which covers the site position's text with its class and field names."""
    setup = {"roles": [{"name": "SM_Gull", "kind": "bird"}], "sites": {"Pier": {"ground_m": -2}}}
    write_files(Path(), {"small.toml": f'keep = "all"\n{SMALL_PLAN_TOML}', "setup.json": setup})
    simd3("airsim-setup", "p", "setup.json")
    address = f"airsim://127.0.0.1:{standin('cosys4').port}"
    simd3("capture", "p", "--plan", "small.toml", "--images", 2, "--seed", 7, "--simulator", address)
    assert query_database("p", "SELECT key FROM sources") == [("5fd448a66f2e8739",)]
    assert query_database("p", "SELECT backdrop FROM images ORDER BY name") == [
        ("2e2964544bcce79d",),
        ("b4455333b3fd27cb",),
    ]
