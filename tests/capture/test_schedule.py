from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from studio.capture.assets.catalogue import ENVIRONMENTS, get_builtin_capabilities
from studio.capture.campaigns.campaign import capture_campaign, estimate_campaign
from studio.capture.campaigns.frame_sampler import get_composition
from studio.capture.campaigns.schedule import build_schedule
from studio.capture.custom_assets import add_backdrop
from studio.capture.plans.plan_file import load_plan, parse_plan
from studio.dataset.database.project import Project
from tests.samples import SMALL_PLAN_TOML, read_labels_by_name, write_files

PAPER_PLAN = load_plan("simd3")
PAPER_COMPOSITIONS = {
    "non_vfx": {"drone": 32_366, "bird": 48_097, "both": 32_436},
    "vfx": {"drone": 46_086},
    "fog": {"drone": 3_163, "bird": 1_926, "both": 5_121},
    "snow": {"drone": 3_047, "bird": 865, "both": 2_830},
    "other_weather": {"drone": 904, "bird": 148, "both": 1_650},
}


def schedule_sequences(plan, images):
    return [
        sequence for layout in build_schedule(plan, images, get_builtin_capabilities()) for sequence in layout
    ]


def get_paper_part(sequence):
    return list(PAPER_PLAN.parts)[sequence.layout_index % len(PAPER_PLAN.parts)]


def test_the_full_schedule_matches_the_paper_tables():
    compositions, environments = defaultdict(Counter), defaultdict(Counter)
    for sequence in schedule_sequences(PAPER_PLAN, PAPER_PLAN.images):
        assert sequence.image_count == sum(sequence.quota.values())
        compositions[get_paper_part(sequence)].update(sequence.quota)
        environments[sequence.environment][get_paper_part(sequence)] += sequence.image_count
    assert PAPER_PLAN.images == 178_639 and compositions == PAPER_COMPOSITIONS
    assert {
        name: (image_counts["non_vfx"], image_counts["vfx"]) for name, image_counts in environments.items()
    } == {
        "WildWestTown": (5_353, 3_331),
        "CityPark": (21_361, 3_364),
        "DynamicCity": (13_221, 4_870),
        "CityCreator": (4_918, 12_741),
        "Downtown": (35_556, 8_531),
        "Bridge": (32_490, 0),
        "RuralAustralia": (0, 13_249),
    }


@settings(max_examples=12)
@given(st.integers(3000, 400_000))
def test_a_scaled_plan_keeps_the_proportions_and_every_environment(images):
    sequences, image_counts = schedule_sequences(PAPER_PLAN, images), Counter()
    for sequence in sequences:
        image_counts[get_paper_part(sequence)] += sequence.image_count
    for part, counts in PAPER_COMPOSITIONS.items():
        assert image_counts[part] == pytest.approx(images * sum(counts.values()) / 178_639, abs=2)
    assert {sequence.environment for sequence in sequences} == set(ENVIRONMENTS)


@given(
    st.sampled_from(["default", "simd3", "weather"]),
    st.integers(1, 6000),
    st.integers(0, 500),
    st.integers(1, 8),
)
def test_extending_a_campaign_only_lengthens_its_sequences(name, image_count, extra_count, camera_count):
    plan = load_plan(name)
    plan = plan.replace(rig=plan.rig.replace(cameras=camera_count))
    original_schedule, extended_schedule = (
        {sequence.number: sequence for sequence in schedule_sequences(plan, count)}
        for count in (image_count, image_count + extra_count)
    )
    assert [
        sum(sequence.image_count for sequence in schedule.values())
        for schedule in (original_schedule, extended_schedule)
    ] == [
        image_count,
        image_count + extra_count,
    ]
    for number, original_sequence in original_schedule.items():
        assert (
            0
            < original_sequence.image_count
            <= extended_schedule[number].image_count
            <= sum(original_sequence.quota.values())
            <= camera_count * original_sequence.max_images_per_camera
        )
        assert (original_sequence.quota, original_sequence.environment, original_sequence.weather_level) == (
            extended_schedule[number].quota,
            extended_schedule[number].environment,
            extended_schedule[number].weather_level,
        )


def test_capturing_the_simd3_plan_matches_its_proportions(project):
    close_ranges = {"radius_m": (4, 14), "altitude_m": (1, 30)}
    plan = PAPER_PLAN.replace(
        rig=PAPER_PLAN.rig.replace(width=320, height=180),
        drones=PAPER_PLAN.drones.replace(**close_ranges),
        birds=PAPER_PLAN.birds.replace(**close_ranges),
    )
    capture_campaign(project, plan, 400, workers=1)

    images, boxes = project.images(), project.get_boxes_by_image(project.list_image_ids())
    subsets = Counter(image.subset for image in images)
    compositions = Counter(map(get_composition, boxes.values()))
    assert subsets == {"non_vfx": 253, "vfx": 103, "weather": 44}
    for composition, count in {"drone": 85_566, "bird": 51_036, "both": 42_037}.items():
        assert compositions[composition] / 400 == pytest.approx(count / 178_639, abs=0.06)
    assert all(
        box.width * box.height <= 0.2 * 320 * 180 for image_boxes in boxes.values() for box in image_boxes
    )
    flock_subsets = {
        image.subset for image in images for box in boxes[image.id] if box.track.startswith("flock")
    }
    assert flock_subsets == {"vfx"}

    variants = defaultdict(dict)
    for image in (image for image in images if image.weather == "fog"):
        variants[image.background_key, image.step][image.fog] = [
            (box.corners, box.ignored) for box in boxes[image.id]
        ]
    complete_series = [levels for levels in variants.values() if len(levels) == 6]
    assert len(complete_series) == 3 and list(complete_series[0]) == [0.02, 0.04, 0.06, 0.08, 0.1, 0.12]
    assert all(labels == levels[0.02] for levels in complete_series for labels in levels.values())


def test_extending_a_plan_with_weather_variants_equals_a_single_run(project, tmp_path):
    fog_part = "images = { drone = 12, both = 6 }\nseries = [{}, { fog = 0.04 }]"
    parts = f"environments = 'yard'\n{SMALL_PLAN_TOML}[parts.plain]\nimages = 6\n[parts.misty]\n{fog_part}"
    plan, backdrop_paths = parse_plan(parts, "parts"), [write_files(tmp_path / "yard", {"a.jpg": None})]
    add_backdrop(project, backdrop_paths)  # renders much faster than a generated site
    capture_campaign(project, plan, 7, workers=1)
    assert estimate_campaign(project, plan, 18).images == 11
    capture_campaign(project, plan, 18, workers=1)
    with Project(tmp_path / "at once", create=True) as single_run_project:
        add_backdrop(single_run_project, backdrop_paths)
        capture_campaign(single_run_project, plan, 18, workers=2)
        assert read_labels_by_name(single_run_project) == read_labels_by_name(project) and any(
            read_labels_by_name(single_run_project).values()
        )
