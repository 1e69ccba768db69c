import base64
import io
import json

import DracoPy
import numpy as np
import pytest
import trimesh
from PIL import Image

from studio.capture.assets.catalogue import load_catalogue
from studio.capture.builtin.actors.model_files import load_model, read_model
from studio.capture.builtin.actors.model_formats.collada_scene import read_collada
from studio.capture.builtin.actors.model_formats.directory import ModelDirectory
from studio.capture.builtin.actors.model_formats.obj_stl import read_obj
from studio.capture.builtin.actors.model_preview import render_model_views
from studio.capture.builtin.mesh import COLOUR, TRANSPARENCY
from studio.capture.custom_assets import add_model
from studio.errors import StudioError
from studio.jobs import Job

CUBE = trimesh.creation.box()
COMPONENT_TYPES = {"uint8": 5121, "uint16": 5123, "uint32": 5125, "float32": 5126}


def encode_png(rgba):
    Image.fromarray(np.array(rgba, np.uint8)).save(stream := io.BytesIO(), "png")
    return stream.getvalue()


def encode_data_uri(content):
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


class GltfBuilder:
    def __init__(self, path):
        self.path, self.root = path, {"asset": {"version": "2.0"}}

    def append(self, key, item):
        self.root.setdefault(key, []).append(item)
        return len(self.root[key]) - 1

    def add_view(self, content):
        buffer = self.append("buffers", {"uri": encode_data_uri(content), "byteLength": len(content)})
        return self.append("bufferViews", {"buffer": buffer, "byteLength": len(content)})

    def add_accessor(self, values, dtype="float32", **properties):
        values = np.array(values, dtype)
        accessor = {
            "bufferView": self.add_view(values.tobytes()),
            "componentType": COMPONENT_TYPES[dtype],
            "count": len(values),
            "type": {1: "SCALAR", 16: "MAT4"}.get(values[0].size, f"VEC{values[0].size}"),
        }
        return self.append("accessors", accessor | properties)

    def add_texture(self, uri):
        return {"index": self.append("textures", {"source": self.append("images", {"uri": uri})})}

    def add_cube(self, material=None, attributes=None, **node):
        """Add a node with a unit cube whose u coordinate follows x, and return the cube's primitive."""
        primitive = {
            "attributes": {
                "POSITION": self.add_accessor(CUBE.vertices),
                "TEXCOORD_0": self.add_accessor(0.9 * CUBE.vertices[:, :2] + 0.5),
                **(attributes or {}),
            },
            "indices": self.add_accessor(CUBE.faces.ravel(), "uint16"),
        }
        if material is not None:
            primitive["material"] = self.append("materials", material)
        self.append("nodes", {"mesh": self.append("meshes", {"primitives": [primitive]}), **node})
        return primitive

    def write(self):
        self.path.write_text(json.dumps(self.root))
        return self.path

    def load_mesh(self):
        return load_model(self.write())[0]


@pytest.fixture
def gltf(tmp_path):
    (tmp_path / "model").mkdir()
    return GltfBuilder(tmp_path / "model" / "a.gltf")


def create_material(factor=(1, 1, 1, 1), texture=None, **properties):
    base = {"baseColorFactor": factor} | ({"baseColorTexture": texture} if texture else {})
    return {"pbrMetallicRoughness": base, **properties}


def get_extents(mesh):
    return np.ptp(mesh.positions, axis=0).tolist()


def get_mean_colour(mesh):
    return mesh.vertices[:, COLOUR].mean(axis=0).tolist()


def test_factor_texture_and_vertex_colours_are_multiplied(gltf):
    texture = gltf.add_texture(encode_data_uri(encode_png([[(255, 186, 255)]])))
    colours = gltf.add_accessor([(65535, 65535, 16384)] * 8, "uint16", normalized=True)
    gltf.add_cube(create_material((0.8, 1, 1, 0), texture), {"COLOR_0": colours})
    mesh = gltf.load_mesh()
    assert get_mean_colour(mesh) == pytest.approx([0.8, 0.5, 0.25], abs=0.005)
    assert not mesh.vertices[:, TRANSPARENCY].any(), "the default alpha mode ignores alpha"


@pytest.mark.parametrize(
    "node",
    [
        {"material": create_material((1, 1, 1, 0.03), alphaMode="BLEND")},
        {"material": create_material((1, 1, 1, 0.4), alphaMode="MASK")},
        {"extensions": {"KHR_node_visibility": {"visible": False}}},
    ],
)
def test_an_invisible_part_is_removed(gltf, node):
    gltf.add_cube()
    gltf.add_cube(translation=(0, 3, 0), **node)
    assert get_extents(gltf.load_mesh()) == [1, 1, 1]


@pytest.mark.parametrize("alpha_mode", ["MASK", "BLEND"])
def test_a_texture_s_alpha_removes_part_of_a_surface(gltf, alpha_mode):
    texture = gltf.add_texture(encode_data_uri(encode_png([[(255, 0, 0, 255), (0, 255, 0, 0)]])))
    gltf.add_cube(create_material(texture=texture, alphaMode=alpha_mode))
    mesh = gltf.load_mesh()
    assert get_extents(mesh) == pytest.approx([0.5, 1, 1], abs=0.05)
    assert get_mean_colour(mesh)[0] > 0.9


def test_a_texture_transform_selects_the_texels(gltf):
    texture = gltf.add_texture(encode_data_uri(encode_png([[(255, 0, 0), (0, 0, 255)]])))
    texture["extensions"] = {"KHR_texture_transform": {"offset": (1.6, 0), "scale": (0.3, 1)}}
    gltf.add_cube(create_material(texture=texture))
    assert get_mean_colour(gltf.load_mesh()) == [0, 0, 1]


def test_the_project_s_copy_keeps_colour_and_translucency(project, gltf):
    gltf.add_cube(create_material((0, 0.5, 0, 1)))
    gltf.add_cube(create_material((1, 0, 0, 0.4), alphaMode="BLEND"), translation=(0, 3, 0))
    name = add_model(project, "payload", gltf.write())
    mesh = read_model(load_catalogue(project.directory).payloads[name].file)
    materials = np.column_stack([mesh.vertices[:, COLOUR], mesh.vertices[:, TRANSPARENCY]])
    assert np.allclose(materials[mesh.positions[:, 2] < 0], (0, 0.5, 0, 0), atol=0.005)
    assert np.allclose(materials[mesh.positions[:, 2] > 0], (1, 0, 0, 0.6), atol=0.005)
    side_view = render_model_views(mesh, 100)[1].astype(int)
    sky, top, bottom = side_view[50, 50], side_view[15, 50], side_view[85, 50]
    assert bottom.argmax() == 1 and top[2] > sky[2] and 0.6 * sky[0] < top[0] < sky[0]


def test_gpu_instances_are_transformed_within_their_node(gltf):
    attributes = {
        "TRANSLATION": gltf.add_accessor([(0, 0, 0), (4, 0, 0)]),
        "SCALE": gltf.add_accessor([(1, 1, 1), (1, 2, 1)]),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    gltf.add_cube(extensions=extensions, rotation=(0, 0, 0.5**0.5, 0.5**0.5))
    assert get_extents(gltf.load_mesh()) == pytest.approx([0.4, 0.2, 1])


def test_a_skinned_mesh_follows_its_joints_and_not_its_node(gltf):
    joints = gltf.add_accessor([(0, 0, 0, 0)] * 8, "uint8")
    weights = gltf.add_accessor([(1, 0, 0, 0)] * 8)
    inverse_matrices = gltf.add_accessor([np.diag([1, 1, 0.25, 1]).ravel()])
    skin = {"joints": [gltf.append("nodes", {"scale": (2, 1, 1)})], "inverseBindMatrices": inverse_matrices}
    gltf.add_cube(
        None, {"JOINTS_0": joints, "WEIGHTS_0": weights}, skin=gltf.append("skins", skin), scale=(1, 9, 1)
    )
    assert get_extents(gltf.load_mesh()) == pytest.approx([1, 0.125, 0.5])


def test_draco_geometry_and_colours_are_decoded(gltf):
    content = DracoPy.encode(
        CUBE.vertices * (4, 1, 2), CUBE.faces, colors=np.full((8, 3), (0, 255, 51), np.uint8)
    )
    primitive = gltf.add_cube(None, {"COLOR_0": gltf.add_accessor([(0, 0, 0)] * 8, "uint8", normalized=True)})
    names = {DracoPy.AttributeType.POSITION: "POSITION", DracoPy.AttributeType.COLOR: "COLOR_0"}
    ids = {names[item["attribute_type"]]: item["unique_id"] for item in DracoPy.decode(content).attributes}
    primitive["extensions"] = {
        "KHR_draco_mesh_compression": {"bufferView": gltf.add_view(content), "attributes": ids}
    }
    gltf.root["extensionsRequired"] = ["KHR_draco_mesh_compression"]
    for accessor in gltf.root["accessors"]:
        del accessor["bufferView"]
    mesh = gltf.load_mesh()
    assert get_extents(mesh) == pytest.approx([1, 0.5, 0.25], abs=0.001)
    assert get_mean_colour(mesh) == pytest.approx([0, 1, 0.2])


def test_an_index_may_have_a_decimal_point(gltf):
    gltf.add_cube()["attributes"]["POSITION"] = 0.0
    assert get_extents(gltf.load_mesh()) == [1, 1, 1]


def test_a_required_extension_that_is_unsupported_is_named(gltf):
    gltf.add_cube()
    gltf.root["extensionsRequired"] = ["KHR_materials_unlit", "EXT_meshopt_compression"]
    with pytest.raises(StudioError, match="unsupported glTF extension 'EXT_meshopt_compression';"):
        gltf.load_mesh()


@pytest.mark.parametrize(
    "reference", ["../red.png", "{directory}/red.png", "file://{directory}/red.png", "link.png"]
)
def test_a_texture_outside_the_directory_is_reported_and_not_read(project, gltf, tmp_path, reference):
    (tmp_path / "red.png").write_bytes(encode_png([[(255, 0, 0)]]))
    gltf.path.with_name("link.png").symlink_to(tmp_path / "red.png")
    gltf.add_cube(create_material(texture=gltf.add_texture(reference.format(directory=tmp_path))))
    name = add_model(project, "drone", gltf.write(), job=(job := Job()))
    assert get_mean_colour(read_model(load_catalogue(project.directory).drones[name].file)) == [1, 1, 1]
    assert len(job.warnings) == 1 and ".png', which is not in its directory" in job.warnings[0]


def test_a_buffer_outside_the_directory_is_refused(gltf, tmp_path):
    gltf.add_cube()
    (tmp_path / "a.bin").write_bytes(CUBE.vertices.astype(np.float32).tobytes())
    gltf.root["buffers"][0]["uri"] = "../a.bin"
    with pytest.raises(StudioError, match=r"'\.\./a\.bin', which is not in its directory"):
        gltf.load_mesh()


def test_obj_materials_give_colour_texture_and_opacity(tmp_path):
    (tmp_path / "my skin.png").write_bytes(encode_png([[(255, 255, 0)]]))
    (tmp_path / "a.mtl").write_text(
        "newmtl body\nKd 0 1 1\nmap_Kd C:\\Models\\my skin.png\nnewmtl wake\nKd 1 0 0\nd 0.05\n"
    )
    (tmp_path / "a.obj").write_text(
        "mtllib a.mtl\nv 0 0 0\nv 2 0 0\nv 2 1 0\nv 0 1 0\rv 0 9 9\r\nvt 0 0\n"
        "usemtl body\nf 1/1 2/1 3/1 4/1\nusemtl wake\nf 1 2 5\n"
    )
    mesh, warnings = load_model(tmp_path / "a.obj", "z")
    assert (get_extents(mesh), get_mean_colour(mesh), warnings) == ([1, 0.5, 0], [0, 1, 0], [])


def format_collada(up_axis, body_transparency, wake_transparency):
    """Return a document with two instances of a blue rectangle, and one instance in the material "wake"."""
    effects = materials = ""
    for name, transparency in {"body": body_transparency, "wake": wake_transparency}.items():
        effects += f"""<effect id="{name}-fx"><profile_COMMON><technique sid="t"><phong>
          <diffuse><color>0,0 0,0 1,0 1,0</color></diffuse><transparent><color>1 1 1 1</color></transparent>
          <transparency><float>{transparency}</float></transparency>
          </phong></technique></profile_COMMON></effect>"""
        materials += f'<material id="{name}"><instance_effect url="#{name}-fx"/></material>'
    nodes = "".join(
        f"""<node><translate>0 0 {z}</translate><instance_geometry url="#plate">
          <bind_material><technique_common><instance_material symbol="m" target="#{name}"/></technique_common>
          </bind_material></instance_geometry></node>"""
        for name, z in [("body", 0), ("body", 1), ("wake", 9)]
    )
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
      <asset><up_axis>{up_axis}</up_axis></asset>
      <library_effects>{effects}</library_effects><library_materials>{materials}</library_materials>
      <library_geometries><geometry id="plate"><mesh>
        <source id="xyz"><float_array id="values" count="12">0 0 0 4 0 0 4 2 0 0 2 0</float_array>
          <technique_common><accessor source="#values" count="4" stride="3">
          <param name="X"/><param name="Y"/><param name="Z"/></accessor></technique_common></source>
        <vertices id="points"><input semantic="POSITION" source="#xyz"/></vertices>
        <polylist material="m" count="1"><input semantic="VERTEX" source="#points" offset="0"/>
          <vcount>4</vcount><p>0 1 2 3</p></polylist>
      </mesh></geometry></library_geometries>
      <library_visual_scenes><visual_scene id="s">{nodes}</visual_scene></library_visual_scenes>
      <scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


@pytest.mark.parametrize(
    ("up_axis", "transparencies", "extents"),
    [
        ("Z_UP", (1, 0), [1, 0.5, 0.25]),
        ("Y_UP", (1, 0.05), [1, 0.25, 0.5]),
        ("Z_UP", (0, 0.95), [1, 0.5, 0.25]),
    ],
    ids=["z up", "y up", "inverted transparency"],
)
def test_collada_instances_are_upright_and_coloured(tmp_path, up_axis, transparencies, extents):
    (tmp_path / "a.DAE").write_text(format_collada(up_axis, *transparencies))
    mesh, warnings = load_model(tmp_path / "a.DAE", is_flat=True)
    assert (get_extents(mesh), get_mean_colour(mesh), warnings) == (extents, [0, 0, 1], [])


CHEVRON = [(0, 0, 0), (2, 1, 0), (4, 0, 0), (2, 2, 0)]  # of area 2; its convex hull has area 4
COMB = [(0, 0, 0), (0, 2, 0), (1, 2, 0), (1, 1, 0), (3, 1, 0), (3, 2, 0), (4, 2, 0), (4, 0, 0)]  # area 6


@pytest.mark.parametrize(("points", "expected_area"), [(CHEVRON, 2), (COMB, 6)], ids=["chevron", "comb"])
@pytest.mark.parametrize("suffix", [".dae", ".obj"])
def test_a_concave_polygon_keeps_its_area_and_winding(tmp_path, suffix, points, expected_area):
    directory = ModelDirectory(tmp_path / f"a{suffix}")
    indices = " ".join(map(str, range(len(points))))
    if suffix == ".dae":
        text = (
            format_collada("Z_UP", 1, 1)
            .replace(
                '"12">0 0 0 4 0 0 4 2 0 0 2 0', f'"{np.size(points)}">{" ".join(map(str, np.ravel(points)))}'
            )
            .replace('count="4"', f'count="{len(points)}"')
            .replace("4</vcount><p>0 1 2 3", f"{len(points)}</vcount><p>{indices}")
        )
        surface = read_collada(text.encode(), directory)[0][0]
    else:
        text = "".join(f"v {x} {y} {z}\r\n" for x, y, z in points)
        text += f"f {' '.join(map(str, range(-len(points), 0)))} # relative indices\r\n"
        [surface] = read_obj(text.encode(), directory)
    signed_areas = trimesh.triangles.cross(surface.corners)[:, 2] / 2
    assert signed_areas.sum() == pytest.approx(expected_area if points is CHEVRON else -expected_area)
    assert np.abs(signed_areas).sum() == pytest.approx(expected_area)
