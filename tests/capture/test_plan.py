from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from studio.capture.assets.catalogue import get_builtin_capabilities
from studio.capture.plans.plan_file import (
    list_plan_names,
    load_plan,
    parse_plan,
    read_plan_text,
    save_plan,
    set_plan_cameras,
    set_toml_value,
)
from studio.errors import StudioError


def write_and_load_plan(tmp_path, content):
    (tmp_path / "mine.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_plan(tmp_path / "mine.toml")


def test_the_default_rig_matches_the_paper():
    rig = load_plan().rig
    assert (rig.cameras, rig.width, rig.height, rig.fov_deg) == (6, 1920, 1080, 60)
    assert [rig.get_bearing_deg(camera) for camera in range(6)] == [0, 60, 120, 180, 240, 300]


def test_a_file_with_bom_and_crlf_overrides_only_its_keys(tmp_path):
    plan = write_and_load_plan(
        tmp_path,
        '\ufeffenvironments = "citypark"\r\n[rig]\r\ncameras = 2\r\ntilt_deg = [0, 30]\r\nheight_m = 5\r\n',
    )
    scenario = plan.sample_scenario(0, 1)
    assert (scenario.site.environment, scenario.rig.height_m, scenario.rig.get_tilt_deg(1)) == (
        "CityPark",
        5,
        30,
    )
    assert (plan.name, plan.rig.width) == ("mine", 1920)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("imgaes = 5", "'imgaes' is not a key.*images"),
        ("[rig]\nfov = 5", r"'rig\.fov' is not a key.*fov_deg"),
        ("images = 0", "images = 0.*greater than or equal to 1"),
        ("rig = 3", "must be a table"),
        ("[rig]\ntilt_deg = [1, 2]", "tilt_deg has 2 values"),
        ("[rig]\nwidth = 99999", r"rig\.width = 99999.*7680"),
        ('environments = ["Moon"]', "'Moon' is unknown.*CityPark"),
        ("[drones]\nradius_m = [50, 10]", r"drones\.radius_m.*min, max"),
        ('[birds]\nmodels = ["dodo"]', "'dodo' is unknown.*gull"),
        ("[conditions]\nfog = 12", r"conditions\.fog = 12.*less than or equal to 1"),
        ("[conditions]\nhour = nan", r"conditions\.hour"),
        ("[conditions]\nweather = { hail = 1 }", "hail.*'fog'"),
        ("[drones]\ncount = 0\n[birds]\ncount = 0", "no targets"),
        ("[flocks]\nmembers = 1", r"flocks\.members = 1.*greater than or equal to 2"),
        ('[drones]\npaths = ["perch"]', "a drone cannot perch.*hover"),
        ('[drones]\npaths = ["loop"]', r"drones\.paths.*'waypoints'"),
        ('[drones]\npayloads = ["piano"]', "'piano' is unknown.*sprayer"),
        ("[parts.a]\nimages = 5\nserie = []", r"'parts\.a\.serie' is not a key.*series"),
        ("[parts.a]\nimages = 5\nseries = [{ hail = 1 }]", "hail' is not a key.*fog, snow, rain"),
        ("[parts.a]\nbirds = 1", r"'parts\.a\.images' is missing"),
        ("[parts.a]\nimages = { cats = 5 }", "cats.*'both'"),
        ("[parts.a]\nimages = { both = 5 }\nbirds = 0", "requires images with a bird"),
        ("[parts.a]\nimages = 5\nenvironments = { Moon = 2 }", "'Moon' is unknown"),
        ("images = ", "not valid TOML"),
        ("# café".encode("cp1252"), "save it as UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply|not valid TOML", id="deep"),
        pytest.param("#" * 200_000, "larger than the limit", id="large"),
    ],
)
def test_an_invalid_plan_error_names_the_file_and_allowed_values(tmp_path, content, message):
    with pytest.raises(StudioError, match=rf"mine.*({message})"):
        write_and_load_plan(tmp_path, content).restrict_capabilities(get_builtin_capabilities())


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_any_prefix_of_scenarios_is_representative(seed):
    plan = load_plan()
    scenarios = [plan.sample_scenario(seed, layout_index) for layout_index in range(21)]
    assert scenarios[3] == load_plan().sample_scenario(seed, 3)
    assert len({scenario.layout for scenario in scenarios}) == 21
    assert set(Counter(scenario.site.environment for scenario in scenarios).values()) == {3}
    assert 12 <= Counter(scenario.conditions.weather for scenario in scenarios)["clear"] <= 17


def test_tilt_varies_unless_the_plan_sets_it(tmp_path):
    assert len(set(load_plan().sample_scenario(0, 0).rig.tilt_deg)) == 6
    assert write_and_load_plan(tmp_path, "[rig]\ntilt_deg = 20").sample_scenario(0, 0).rig.tilt_deg == (20,)


def test_the_simd3_plan_uses_all_its_models_and_payloads():
    plan, capabilities = load_plan("simd3"), get_builtin_capabilities()
    actors = [actor for layout_index in range(40) for actor in plan.sample_scenario(0, layout_index).actors]
    models = {kind: {actor.model for actor in actors if actor.kind == kind} for kind in ("drone", "bird")}
    assert (len(models["drone"]), len(models["bird"])) == (15, 8)
    assert len({actor.model for actor in actors if actor.payload}) == 8
    assert {actor.payload for actor in actors if actor.model == "cargo-hexa"} == set(capabilities.payloads)
    assert {actor.path.kind for actor in actors} == {"circle", "spiral"}


def test_plan_cameras_can_be_set_and_an_invalid_table_can_be_edited():
    rig = load_plan().rig
    assert set_plan_cameras(read_plan_text("default"), "default", rig) == read_plan_text("default")
    assert parse_plan(set_plan_cameras(read_plan_text("demo"), "demo", rig), "demo").rig.width == 1920
    assert parse_plan(set_toml_value("rig = 3", "rig.cameras", 2), "mine").rig.cameras == 2


def test_an_edited_plan_keeps_its_comments_and_is_found_in_the_project(tmp_path):
    text = set_toml_value(
        set_toml_value(read_plan_text("demo"), "flocks.count", [1, 2]), "conditions.weather", {"fog": 1}
    )
    assert text.startswith("# Small images")
    save_plan(tmp_path, "föggy day", text)
    plan = load_plan("föggy day", tmp_path)
    assert (plan.flocks.count, plan.conditions.weather, plan.rig.width) == ((1, 2), {"fog": 1}, 640)
    assert plan == parse_plan(text, "föggy day") and list_plan_names(tmp_path)[-1] == "föggy day"
    for name, message in (("../up", "letters"), ("Default", "bundled"), ("nul", "every system")):
        with pytest.raises(StudioError, match=message):
            save_plan(tmp_path, name, text)
