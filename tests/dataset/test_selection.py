import json
import random
from dataclasses import fields, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.dataset.database.classes import add_class
from studio.dataset.database.id_queries import count_images_by_choice, query_box_ids, query_image_ids
from studio.dataset.database.project import Project
from studio.dataset.database.selection import COMPOSITIONS, MARKS, Selection
from studio.dataset.records import STATUSES, Box
from studio.dataset.trash import delete_source
from tests.samples import BIRD_BOX, DRONE_BOX, add_layout

CHOICES = {
    "classes": ("drone", "bird", "kite"),
    "payloads": ("box",),
    "marks": MARKS,
    "statuses": STATUSES,
    "weathers": ("clear", "fog"),
    "sources": ("s1", "s5", "s9"),
    "compositions": (*COMPOSITIONS, "other", "unknown"),
}
SAMPLE_BOXES = [
    DRONE_BOX,
    BIRD_BOX,
    Box(2, 150, 10, 170, 30),
    replace(BIRD_BOX, ignored=True),
    replace(DRONE_BOX, ignored=True, unsure=True),
]


@pytest.fixture(scope="module")
def random_project(tmp_path_factory):
    rng = random.Random(0)
    with Project(tmp_path_factory.mktemp("project"), create=True) as project:
        add_class(project, "kite")
        for number in range(40):
            attributes = {"status": rng.choice(STATUSES), "weather": rng.choice(CHOICES["weathers"])}
            boxes = rng.sample(SAMPLE_BOXES, rng.randrange(4))
            source = add_layout(project, f"s{number}", 2, boxes, hour=number % 24, **attributes)
            if number == 20:
                delete_source(project, source)
        yield project


selections = st.fixed_dictionaries(
    {},
    optional={
        **{
            field: st.lists(st.sampled_from(values), max_size=2).map(tuple)
            for field, values in CHOICES.items()
        },
        "max_size": st.sampled_from([10, 25]),
        "intervals": st.sampled_from([(("x", 0, 0.5),), (("hour", 3, 12),), (("size", 10, 30), ("y", 0, 1))]),
    },
).map(lambda values: Selection(**values))


@given(selections, st.sampled_from(list(CHOICES)))
def test_id_queries_match_the_sql_condition(random_project, selection, field):
    expected_ids = random_project.list_image_ids(selection)
    assert query_image_ids(random_project, selection).tolist() == expected_ids
    if selection.has_box_filters:
        boxes = random_project.find_boxes(query_box_ids(random_project, selection).tolist())
        assert {image_id for image_id, _ in boxes.values()} == set(expected_ids)
    counts = count_images_by_choice(random_project, selection, field)
    for value in CHOICES[field]:
        assert counts[value] == len(random_project.list_image_ids(replace(selection, **{field: (value,)})))


@pytest.mark.parametrize(
    ("class_ids", "status", "expected"),
    [
        ([0, 1, 2], "unreviewed", "both"),
        ([0, 2], "flagged", "drone"),
        ([1, 2], "accepted", "bird"),
        ([2], "flagged", "other"),
        ([], "flagged", "unknown"),
        ([], "unlabelled", "unknown"),
        ([], "accepted", "empty"),
    ],
)
def test_image_has_exactly_one_composition(project, class_ids, status, expected):
    add_class(project, "kite")
    boxes = [replace(BIRD_BOX, ignored=True), *(Box(class_id, 1, 1, 9, 9) for class_id in class_ids)]
    add_layout(project, "a", 1, boxes, status=status)
    counts = count_images_by_choice(project, Selection(), "compositions")
    assert {name: count for name, count in counts.items() if count} == {expected: 1}
    assert project.list_image_ids(Selection(compositions=(expected,))) == [1]


@given(selections)
def test_selection_round_trips_through_its_stored_keys(selection):
    stored_selection = json.loads(json.dumps(selection.to_dict()))
    assert len(stored_selection) == len(fields(Selection)) - (not selection.actor_models)
    assert "spans" in stored_selection
    assert Selection.from_dict(stored_selection) == selection


def test_interval_is_half_open(project):
    add_layout(project, "a", 1)
    selection = Selection(intervals=(("size", BIRD_BOX.size, DRONE_BOX.size),))
    assert query_box_ids(project, selection).tolist() == [2]


def test_box_ids_are_sorted_by_class_and_exclude_ignored_boxes(project):
    add_layout(project, "a", 2, [BIRD_BOX, DRONE_BOX, replace(DRONE_BOX, ignored=True)])
    assert query_box_ids(project, Selection()).tolist() == [2, 5, 1, 4]
