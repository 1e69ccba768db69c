from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from studio.dataset.database.selection import Selection
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.records import BIRD, DRONE, IMPORTED_SUBSET, Box
from studio.errors import StudioError
from studio.evaluation.evaluator import evaluate_model
from studio.evaluation.metrics.bootstrap import compute_resampled_map50
from studio.evaluation.reports.comparison import build_comparison_report
from studio.evaluation.reports.evaluation import build_evaluation_report
from studio.evaluation.reports.html import write_html
from studio.evaluation.studies.comparison import compare_models
from studio.models.thresholds import Thresholds
from studio.review.editor import Editor
from studio.workflows.weather_study import run_weather_study
from tests.samples import BIRD_BOX, DRONE_BOX, add_to_split, write_results_file

BACKGROUND_BOX = Box(DRONE, 280, 10, 300, 30)


def build_noisy_detections(project, split, seed=0):
    """Return detections that are shifted, duplicated, misclassified, missing, spurious or inverted."""
    rng, rows = np.random.default_rng(seed), []
    for image_id, boxes in project.get_boxes_by_image(
        project.list_image_ids(Selection(splits=(split,)))
    ).items():
        for box in [*boxes, BACKGROUND_BOX]:
            for _ in range(rng.integers(3)):
                x, y = rng.normal(0, 0.1, 2) * (box.width, box.height)
                class_id = int(box.class_id ^ (rng.random() < 0.2))
                rows.append(
                    (image_id, Box(class_id, box.x1 + x, box.y1 + y, box.x2 + x, box.y2 + y), rng.random())
                )
    return [
        *rows,
        (image_id, Box(DRONE, 9, 9, 5, 12), 0.99),
        (image_id, Box(DRONE, 9, 9, 5, 5), 0.98),
    ]


def test_metrics_equal_those_of_pycocotools_on_the_coco_export(captured, tmp_path):
    for image in captured.list_image_ids(Selection(splits=("train",)))[::5]:
        for box in captured.boxes(image)[:1]:
            Editor(captured).ignore([box.id])
    results_path = write_results_file(tmp_path / "results.json", build_noisy_detections(captured, "train"))
    export_dataset(captured, tmp_path / "coco", ExportOptions(format="coco"))
    ground_truth = COCO(tmp_path / "coco" / "train.json")
    coco_evaluator = COCOeval(ground_truth, ground_truth.loadRes(str(results_path)), "bbox")
    coco_evaluator.evaluate(), coco_evaluator.accumulate(), coco_evaluator.summarize()

    result = evaluate_model(captured, results_path, "train").primary_domain
    assert 0.05 < coco_evaluator.stats[1] < 0.9
    assert (result.overall_metrics.map50_95, result.overall_metrics.map50) == pytest.approx(
        coco_evaluator.stats[:2], abs=1e-9
    )
    # The bootstrap gives the same mAP50 when each sequence is sampled once.
    full_sample_map50 = compute_resampled_map50(
        result.error_analysis, dict.fromkeys(captured.list_image_ids(), 0), np.ones((1, 1), int)
    )
    assert full_sample_map50 == pytest.approx([coco_evaluator.stats[1]], abs=1e-9)


def test_errors_are_counted_in_the_expected_slices(project, tmp_path):
    near_box = Box(DRONE, 10, 10, 60, 40, actor_model="big", payload="box", range_m=20)
    far_box = Box(DRONE, 100, 10, 110, 16, actor_model="small", range_m=120)
    bird = Box(BIRD, 200, 100, 220, 110, actor_model="gull", range_m=60)
    flock = Box(BIRD, 250, 150, 260, 160, ignored=True)
    day = {"hour": 12, "cloud": 0.1}
    [clear_image_id] = add_to_split(
        project, "a", "val", 1, [near_box, far_box], weather="clear", environment="Park", **day
    )
    [foggy_image_id] = add_to_split(
        project, "b", "val", 1, [near_box], weather="fog", fog=0.08, environment="Town", hour=6.5
    )
    [snowy_image_id] = add_to_split(
        project,
        "c",
        "val",
        1,
        [bird, flock],
        weather="snow",
        snow=0.55,
        environment="Coast",
        hour=12,
        cloud=0.9,
    )
    rows = [
        (clear_image_id, near_box, 0.9),  # and the far drone is missed
        (foggy_image_id, near_box, 0.8),
        (snowy_image_id, replace(bird, class_id=DRONE), 0.7),
        (snowy_image_id, replace(flock, class_id=DRONE), 0.6),
        (snowy_image_id, flock, 0.5),  # ignored
        (foggy_image_id, BACKGROUND_BOX, 0.1),
    ]
    evaluation = evaluate_model(project, write_results_file(tmp_path / "results.json", rows))
    metrics = evaluation.to_dict()
    recalls = {
        dimension: {
            slice_name: (slice_metrics["recall"], slice_metrics["labels"])
            for slice_name, slice_metrics in group.items()
        }
        for dimension, group in metrics["slices"].items()
    }
    assert recalls == {
        "size": {"under 16 px": (0, 1), "16 to 32 px": (0, 1), "32 to 96 px": (1, 2)},
        "range": {"under 25 m": (1, 2), "50 to 100 m": (0, 1), "100 to 200 m": (0, 1)},
        "weather": {"clear": (0.5, 2), "fog": (1, 1), "snow": (0, 1)},
        "fog": {"fog 4 to 8 %": (1, 1)},
        "snow": {"snow 35 to 55 %": (0, 1)},
        "light": {"sunny": (0.5, 2), "overcast": (0, 1), "low sun": (1, 1)},
        "environment": {"Coast": (0, 1), "Park": (0.5, 2), "Town": (1, 1)},
        "drone_model": {"big": (1, 2), "small": (0, 1)},
        "payload": {"box": (1, 2), "no payload": (0, 1)},
        "source": {"a": (0.5, 2), "b": (1, 1), "c": (0, 1)},
    }
    error_counts = metrics["mistakes"]
    assert error_counts["confusion"] == {
        "drone": {"drone": 2, "bird": 0, "missed": 1},
        "bird": {"drone": 1, "bird": 0, "missed": 0},
        "background": {"drone": 1, "bird": 0},
    }
    assert error_counts["birds_called_drones"] == 1
    assert error_counts["classes"]["drone"]["false_alarms_per_1000_frames"] == pytest.approx(2000 / 3)
    low_threshold_metrics = evaluate_model(project, tmp_path / "results.json", confidence=0.05).to_dict()
    assert low_threshold_metrics["mistakes"]["classes"]["drone"]["false_alarms"] == 3
    analysis = evaluation.primary_domain.error_analysis
    assert [error.corners for error in analysis.list_misses(Thresholds(), 9)] == [
        bird.corners,
        far_box.corners,
    ]
    assert [error.caption for error in analysis.list_false_alarms(Thresholds(), 9)] == [
        "drone 0.70, actual bird",
        "drone 0.60",
    ]


def test_domains_are_evaluated_separately_on_their_annotated_classes(project, tmp_path):
    [synthetic_image_id] = add_to_split(project, "sim", "val", 1, weather="fog", fog=0.02)
    [real_image_id] = add_to_split(
        project, "photos", "val", 1, [DRONE_BOX], annotated_classes=[DRONE], subset=IMPORTED_SUBSET
    )
    rows = [
        (real_image_id, DRONE_BOX, 0.9),
        (real_image_id, BIRD_BOX, 0.9),
        (synthetic_image_id, BIRD_BOX, 0.8),
    ]
    results_path = write_results_file(tmp_path / "results.json", rows)
    metrics = evaluate_model(project, results_path).to_dict()
    assert (metrics["kind"], metrics["map50"], list(metrics["classes"])) == (
        "real",
        pytest.approx(1),
        ["drone"],
    )
    assert metrics["kinds"]["synthetic"]["map50"] == pytest.approx(0.5)
    assert metrics["slices"]["weather"]["fog"]["map50"] == pytest.approx(0.5)
    blended_metrics = evaluate_model(project, results_path, blend=True).to_dict()
    assert (
        blended_metrics["images"],
        blended_metrics["classes"]["bird"]["precision"],
        blended_metrics["classes"]["drone"]["recall"],
    ) == (2, 1, 0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{]", "Invalid JSON"),
        ('{"annotations": []}', "must be a list of records"),
        ('[{"image_id": 1, "category_id": 0, "bbox": [1, 1, 2, 2]}]', "detection 1: score: Field required"),
        ('[{"image_id": 1, "category_id": 0, "bbox": [1, 1, 2], "score": 1}]', "detection 1: bbox"),
        ('[{"image_id": 1, "category_id": 2, "bbox": [1, 1, 2, 2], "score": 1}]', "no category_id 2"),
        ('[{"image_id": 77, "category_id": 0, "bbox": [1, 1, 2, 2], "score": 1}]', "no image_id 77"),
        ('[{"image_id": 1, "category_id": 0, "bbox": [1, 1, 2, 2], "score": -1}]', "detection 1: score"),
    ],
)
def test_an_invalid_results_file_is_rejected_with_its_cause(project, tmp_path, content, message):
    add_to_split(project, "sim", "val", 1)
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(StudioError, match=message):
        evaluate_model(project, tmp_path / "results.json")


def test_a_difference_is_significant_in_all_sequences_but_not_in_one(project, tmp_path):
    sequences = [add_to_split(project, f"clip{index}", "val", 10, [DRONE_BOX]) for index in range(8)]
    half_image_ids = [image for image_ids in sequences for image in image_ids[:5]]
    detected_ids = {
        "base": half_image_ids,
        "everywhere": [image for image_ids in sequences for image in image_ids[:6]],
        "once": half_image_ids + sequences[0][5:],
    }
    results_paths = [
        write_results_file(tmp_path / f"{name}.json", [(image_id, DRONE_BOX, 0.9) for image_id in image_ids])
        for name, image_ids in detected_ids.items()
    ]
    comparison = compare_models(project, results_paths)
    broad_gain, one_clip_gain = comparison.differences
    assert (broad_gain.map50, broad_gain.verdict) == (pytest.approx(0.1, abs=0.01), "better")
    assert (one_clip_gain.map50, one_clip_gain.verdict) == (
        pytest.approx(1 / 16, abs=0.01),
        "no clear difference",
    )
    gallery = build_comparison_report(project, comparison).sections[1]
    assert [tile.caption for tile in gallery.tiles[:3]] == [
        str(results_path) for results_path in results_paths
    ]
    assert {tile.error.image_id for tile in gallery.tiles}.isdisjoint(half_image_ids)


def test_the_weather_study_uses_only_views_that_exist_at_every_level(project, tmp_path):
    clear_image_ids = add_to_split(project, "clear", "val", 6, [DRONE_BOX], layout="site", weather="clear")
    thin_fog_image_ids = add_to_split(
        project, "thin", "val", 4, [DRONE_BOX], layout="site", weather="fog", fog=0.02
    )
    thick_fog_image_ids = add_to_split(
        project, "thick", "val", 4, [DRONE_BOX], layout="site", weather="fog", fog=0.12
    )
    add_to_split(project, "elsewhere", "val", 4, [DRONE_BOX], weather="fog", fog=0.07)
    with project.transaction():
        project.db.execute("UPDATE sequences SET source_id = 1, number = id")
    results_path = write_results_file(
        tmp_path / "results.json",
        [
            (image_id, DRONE_BOX, 0.9)
            for image_id in clear_image_ids[:4] + thin_fog_image_ids[:2] + thick_fog_image_ids[:1]
        ],
    )
    metrics = run_weather_study(project, results_path, source="clear").to_dict()
    assert "snow" not in metrics and metrics["fog"]["views"] == 4
    assert [(level["level"], level["recall"]) for level in metrics["fog"]["levels"]] == [
        (0, 1),
        (0.02, 0.5),
        (0.12, 0.25),
    ]


def test_the_html_report_is_self_contained_and_escapes_names(project, tmp_path):
    image_ids = add_to_split(project, "sim", "val", 2, environment="<script>alert(1)</script>")
    results_path = write_results_file(
        tmp_path / "results.json", [(image_ids[0], DRONE_BOX, 0.9), (image_ids[1], BACKGROUND_BOX, 0.5)]
    )
    write_html(
        build_evaluation_report(project, evaluate_model(project, results_path)), tmp_path / "report.html"
    )
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page
    assert page.count(" src=") == page.count(' src="data:image/jpeg') == 4  # three misses and a false alarm
    assert "href" not in page and "://" not in page
