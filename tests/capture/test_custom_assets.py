import io
import shutil
import struct
import zlib
from contextlib import closing

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from studio.capture.assets.catalogue import get_builtin_capabilities, get_catalogue_path, load_catalogue
from studio.capture.builtin.actors import model_files
from studio.capture.builtin.actors.model_formats import surfaces
from studio.capture.builtin.mesh import COLOUR
from studio.capture.campaigns.campaign import capture_campaign, estimate_campaign
from studio.capture.custom_assets import add_backdrop, add_model
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.scene.actors import Actor
from studio.capture.scene.camera_model import CameraModel
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.paths import FlightPath
from studio.capture.simulator_selection import build_builtin_spec
from studio.dataset.database.project import Project
from studio.errors import StudioError
from tests.samples import make_small_plan, read_file_contents, write_files


def build_airframe(up):
    """Return a red cross-shaped mesh, 800 units wide, with a block on top along the `up` axis."""
    parts = [trimesh.creation.box(size) for size in ((800, 40, 20), (40, 600, 20), (100, 100, 100))]
    parts[2].apply_translation((0, 0, 50))
    model = trimesh.util.concatenate(parts)
    model.visual.vertex_colors = (200, 0, 0, 255)
    return model.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2 * (up == "y"), (1, 0, 0)))


def capture_site(project, environment, actors=(), **conditions):
    spec = build_builtin_spec(project.directory)
    scenario = make_small_plan().sample_scenario(0, 0, spec.capabilities, environment)
    scenario = scenario.replace(
        rig=scenario.rig.replace(height_m=100, tilt_deg=[0]),
        conditions=Conditions(**conditions),
        camera_model=CameraModel(blur_px=0, sharpen=0, contrast=0, noise=0),
        actors=actors,
    )
    with closing(spec.open()) as simulator:
        return list(CapturePipeline(simulator).capture_frames(scenario, 0))


@pytest.mark.parametrize(
    ("suffix", "up"), [("glb", "y"), ("gltf", "y"), ("obj", "y"), ("obj", "z"), ("STL", "z"), ("stl", "y")]
)
def test_an_imported_airframe_is_upright_and_scaled(project, tmp_path, suffix, up):
    (source := tmp_path / "source").mkdir()
    build_airframe(up).export(source / f"My Quad.{suffix}", suffix.lower())
    original_contents = read_file_contents(source)
    assert add_model(project, "drone", source / f"My Quad.{suffix}", size_m=1.2) == "My-Quad"
    assert read_file_contents(source) == original_contents
    shutil.rmtree(source)
    entry = load_catalogue(project.directory).drones["My-Quad"]
    mesh = model_files.read_model(entry.file)
    assert entry.size_m * np.ptp(mesh.positions, axis=0) == pytest.approx((1.2, 0.9, 0.165), abs=0.002)
    assert np.abs(mesh.positions[mesh.positions[:, 2] > 0, :2]).max() < 0.07, "the block is on top"
    red, green, _ = mesh.vertices[:, COLOUR].mean(axis=0)
    assert red > 0.5 > green or suffix.lower() == "stl"


def test_decimation_preserves_shape_and_texture_colours(project, tmp_path):
    ball = trimesh.creation.icosphere(6)
    texture = np.zeros((8, 8, 3), np.uint8)
    texture[:, :4, 2] = texture[:, 4:, 1] = 255
    ball.visual = trimesh.visual.TextureVisuals(
        0.5 + 0.45 * ball.vertices[:, :2], image=Image.fromarray(texture)
    )
    ball.export(tmp_path / "ball.glb")
    name = add_model(project, "payload", tmp_path / "ball.glb")
    mesh = model_files.read_model(load_catalogue(project.directory).payloads[name].file)
    assert 3000 < len(mesh.faces) <= model_files.MAX_RENDERED_TRIANGLES < len(ball.faces)
    assert np.linalg.norm(mesh.positions, axis=1) == pytest.approx(0.5, abs=0.01)
    colours = mesh.vertices[:, COLOUR]
    assert (colours[mesh.positions[:, 0] > 0.2].argmax(axis=1) == 2).all()
    assert (colours[mesh.positions[:, 0] < -0.2].argmax(axis=1) == 1).all()


def test_custom_assets_are_captured_in_a_moved_project(project, tmp_path):
    build_airframe("y").export(tmp_path / "cross.glb")
    trimesh.creation.cylinder(1, 3).export(tmp_path / "can.stl")
    add_model(project, "drone", tmp_path / "cross.glb", size_m=1.5, carries_payloads=True)
    add_model(project, "payload", tmp_path / "can.stl")
    add_backdrop(
        project,
        [write_files(tmp_path / "yard", {"a.jpg": None, "b.png": None, "notes.txt": "x"})],
        panorama=False,
    )
    plan = make_small_plan(environments=["yard"])
    plan = plan.replace(drones=plan.drones.replace(models=["cross"], payloads=["can"]))
    with Project(shutil.copytree(project.directory, tmp_path / "moved")) as moved_project:
        shutil.rmtree(project.directory / "catalogue")
        capture_campaign(moved_project, plan, 24, workers=1)
        drones = [
            box
            for image in moved_project.images()
            for box in moved_project.boxes(image.id)
            if box.class_id == 0
        ]
        assert drones and {(box.actor_model, box.payload) for box in drones} == {("cross", "can")}
        assert {(image.environment, image.hour) for image in moved_project.images()} == {("yard", None)}
        assert moved_project.query_value("SELECT count(*) FROM layouts") == 1, (
            "the same scenery must not be on both sides of a split"
        )

        add_model(moved_project, "drone", tmp_path / "cross.glb", "unused")
        assert estimate_campaign(moved_project, plan, 24).images == 0, "it is still the same campaign"


def test_a_backdrop_is_rendered_unchanged_with_exif_orientation(project, tmp_path):
    pixels = cv2.resize(np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8), (320, 180))
    rotated_exif = Image.Exif()
    rotated_exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels[..., ::-1])).save(tmp_path / "yard.png", exif=rotated_exif)
    add_backdrop(project, [tmp_path / "yard.png"])
    assert np.abs(capture_site(project, "yard")[0].pixels.astype(int) - pixels).max() <= 1
    assert capture_site(project, "yard", fog=0.1)[0].pixels.std() < 0.5 * pixels.std()


def test_a_backdrop_is_cropped_so_that_its_horizon_is_that_of_the_camera(project, tmp_path):
    pixels = np.full((640, 320, 3), 220, np.uint8)
    pixels[448:] = 40
    cv2.imwrite(str(tmp_path / "yard.png"), pixels)
    add_backdrop(project, [tmp_path / "yard.png"])
    with get_catalogue_path(project.directory, "backdrops").open("a") as file:
        file.write('horizons = { "1.png" = 0.7 }\n')
    sky_row_count = np.count_nonzero(capture_site(project, "yard")[0].pixels[:, 0, 0] > 130)
    assert sky_row_count == pytest.approx(90, abs=1)


def test_a_panorama_maps_clockwise_to_the_cameras(project, tmp_path):
    hsv = np.full((360, 720, 3), 200, np.uint8)
    hsv[..., 0], hsv[180:, :, 2] = np.arange(720) // 4, 90
    cv2.imwrite(str(tmp_path / "around.png"), cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR))
    add_backdrop(project, [tmp_path / "around.png"])
    path = FlightPath(radius_m=8, altitude_m=99, speed_m_s=0)
    frames = capture_site(
        project, "around", [Actor(name="low", actor_class="bird", model="gull", seed=1, path=path)]
    )
    hsv_images = [cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2HSV).astype(int) for frame in frames]
    assert np.diff([hsv_image[40, 160, 0] for hsv_image in hsv_images]) % 180 == pytest.approx(30, abs=2)
    assert all(hsv_image[86, 20, 2] > 190 and hsv_image[94, 20, 2] < 100 for hsv_image in hsv_images)
    assert frames[0].boxes[0].visible_fraction == 1


def build_oversized_png():
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "png")
    content = bytearray(buffer.getvalue())
    content[16:24] = struct.pack(">II", 16_000, 10_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


VALID_JPEG = cv2.imencode(".jpg", np.random.default_rng(0).integers(256, size=(200, 300, 3), dtype=np.uint8))[
    1
].tobytes()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.glb", build_airframe("y").export(file_type="glb")[:300], "corrupt"),
        ("a.gltf", b"{]", "corrupt"),
        ("a.stl", b"", "corrupt|no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 1 1\n", "no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "degenerate geometry"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 nan 1\nf 1 2 3\n", "degenerate geometry"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 9\n", "corrupt"),
        ("a.fbx", b"x", r"\.fbx is not a supported.*\.glb"),
        ("a.jpg", VALID_JPEG[:5000], "damaged"),
        ("a.jpg", b"", "not an image.*Give a JPEG"),
        ("a.png", build_oversized_png(), "limit of 134,217,728 pixels"),
        ("gull.jpg", VALID_JPEG, "'gull' is taken"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_file_is_rejected_without_creating_a_catalogue(project, tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(StudioError, match=message):
        add_backdrop(project, [path]) if path.suffix in (".jpg", ".png") else add_model(
            project, "drone", path
        )
    assert not (project.directory / "catalogue").exists()


def test_oversized_models_are_rejected(project, tmp_path, monkeypatch):
    with (tmp_path / "big.stl").open("wb") as stream:
        stream.truncate(model_files.MAX_FILE_BYTES + 1)
    with pytest.raises(StudioError, match="larger than 150 MB"):
        add_model(project, "drone", tmp_path / "big.stl")
    monkeypatch.setattr(surfaces, "MAX_TRIANGLES", 30)
    build_airframe("z").export(tmp_path / "dense.stl")
    with pytest.raises(StudioError, match="more than 30 triangles"):
        add_model(project, "drone", tmp_path / "dense.stl")


def test_a_drone_is_added_by_writing_an_entry(project):
    entry = "[tri]\nsize_m = 1\nrotors = 3\nrotor_radius = 0.2\nbody = [0.2, 0.2, 0.1]\n"
    entry += 'frame = "{}"\ncolours = "#ff0000"\n'
    write_files(project.directory, {"catalogue/drones.toml": entry.format("wood")})
    with pytest.raises(StudioError, match=r"drones\.toml: tri\.frame = 'wood'.*'shell'"):
        build_builtin_spec(project.directory)
    frame_types = ("shell", "folding", "plates", "hub", "raised")
    write_files(
        project.directory,
        {
            "catalogue/drones.toml": "".join(
                entry.format(frame_type).replace("tri", frame_type) for frame_type in frame_types
            )
        },
    )
    drones = [
        Actor(
            name=frame_type,
            actor_class="drone",
            model=frame_type,
            seed=1,
            path=FlightPath(radius_m=6, altitude_m=101, speed_m_s=0, start_bearing_deg=60 * index),
        )
        for index, frame_type in enumerate(frame_types)
    ]
    assert [
        box.actor_model for frame in capture_site(project, "RuralAustralia", drones) for box in frame.boxes
    ] == list(frame_types)
    assert load_plan("simd3").restrict_capabilities(
        build_builtin_spec(project.directory).capabilities
    ) == load_plan("simd3").restrict_capabilities(get_builtin_capabilities())
