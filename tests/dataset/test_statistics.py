from dataclasses import replace

import numpy as np
import pytest

from studio.dataset.database.histograms import compute_distributions, get_cell_selection
from studio.dataset.database.selection import Selection
from studio.dataset.database.statistics import compute_statistics
from studio.dataset.splits.assignment import assign_splits
from studio.dataset.training_warnings import list_training_warnings
from studio.errors import StudioError
from tests.samples import BIRD_BOX, DRONE_BOX, add_layout


@pytest.fixture
def mixed_project(project):
    add_layout(project, "both", 1, environment="Park", weather="fog", background_key="x")
    add_layout(
        project,
        "drones",
        2,
        [DRONE_BOX, replace(BIRD_BOX, ignored=True)],
        environment="Park",
        background_key="y",
    )
    add_layout(project, "birds", 3, [BIRD_BOX], environment="Farm", background_key="y")
    add_layout(project, "empty", 4, [], environment="Farm", weather="fog")
    return project


def test_label_counts_exclude_ignored_boxes(mixed_project):
    statistics = compute_statistics(mixed_project)
    assert (statistics.images, statistics.boxes, statistics.ignored, statistics.backdrops) == (
        10,
        {"drone": 3, "bird": 4},
        2,
        2,
    )
    assert statistics.composition == {"both": 1, "drone": 2, "bird": 3, "empty": 4}
    assert statistics.environments == {"Park": 3, "Farm": 7}


@pytest.mark.parametrize(
    ("selection", "expected_count"),
    [
        (Selection(classes=("BIRD",)), 4),
        (Selection(classes=("bird",), min_size=20), 0),
        (Selection(max_size=10), 4),
        (Selection(payloads=("box",)), 3),
        (Selection(environments=("farm",), weathers=("fog",)), 4),
        (Selection(sources=("both", "birds")), 4),
    ],
)
def test_statistics_count_only_selected_images(mixed_project, selection, expected_count):
    assert compute_statistics(mixed_project, selection).images == expected_count


def test_unknown_selection_value_lists_valid_choices(mixed_project):
    with pytest.raises(StudioError, match=r"Prak.*Farm, Park"):
        compute_statistics(mixed_project, Selection(environments=("Prak'; DROP TABLE images; --",)))


def test_histogram_bins_and_grid_cells_match_their_selections(captured):
    distributions, images = compute_distributions(captured), captured.images()
    label_count = sum(compute_statistics(captured).boxes.values())
    assert distributions.position_counts.sum() == label_count
    for histogram in distributions.histograms:
        for bin_index, count in enumerate(histogram.counts.sum(axis=0)):
            selected_count = len(captured.list_image_ids(histogram.get_bin_selection(bin_index)))
            assert (
                selected_count == count
                if len(histogram.counts) == 1
                else bool(selected_count) == bool(count) and selected_count <= count
            )
    size_histogram, *_, hour_histogram = distributions.histograms[:4]
    assert (size_histogram.counts.sum(), hour_histogram.counts.sum()) == (label_count, len(images))
    for (row, column), count in np.ndenumerate(distributions.position_counts):
        assert bool(captured.list_image_ids(get_cell_selection(column, row))) == bool(count)


def test_cross_tabulations_match_selection_counts(captured):
    statistics = compute_statistics(captured)
    for table, rows, columns in (
        (statistics.subset_composition, "subsets", "compositions"),
        (statistics.weather_composition, "weathers", "compositions"),
        (statistics.environment_subsets, "environments", "subsets"),
    ):
        assert sum(sum(counts.values()) for counts in table.values()) == statistics.images
        for row, counts in table.items():
            assert counts == {
                column: len(captured.list_image_ids(Selection(**{rows: (row,), columns: (column,)})))
                for column in counts
            }


def test_warnings_report_a_class_missing_from_val_and_cross_split_duplicates(project):
    add_layout(project, "large", 30)
    add_layout(project, "small", 25, [DRONE_BOX])
    assign_splits(project)
    class_warning, duplicate_warning = list_training_warnings(project, compute_statistics(project))
    assert class_warning == "Missing from val, and so never evaluated: bird."
    assert "more than one split" in duplicate_warning
