from dataclasses import replace

from studio.dataset.database.id_queries import query_box_ids, query_image_ids
from studio.dataset.database.selection import Selection
from studio.evaluation.evaluator import evaluate_model
from studio.evaluation.metrics.slices import SLICE_DIMENSIONS
from studio.evaluation.reports.tables import build_metrics_table
from tests.samples import BIRD_BOX, DRONE_BOX, add_to_split, write_results_file


def test_each_slice_selects_the_images_and_labels_of_its_row(project, tmp_path):
    quad = replace(DRONE_BOX, actor_model="quad", range_m=25)
    hexa = replace(DRONE_BOX, x2=56, y2=40, actor_model="hexa", payload=None, range_m=120)
    gull = replace(BIRD_BOX, actor_model="gull", range_m=24)
    conditions = [
        ((quad, gull), {"hour": 12, "cloud": 0.2, "weather": "fog", "fog": 0.04, "environment": "City"}),
        ((hexa,), {"hour": 7.5, "cloud": 0.7, "weather": "snow", "snow": 0.2, "environment": "Park"}),
        ((quad, hexa), {"hour": 17, "cloud": 0.9, "weather": "fog", "fog": 0.05, "environment": "Park"}),
        ((gull,), {"hour": 6, "cloud": 0, "weather": "clear", "environment": "City"}),
        ((hexa, gull), {"hour": 19, "cloud": 0, "weather": "clear", "environment": "City"}),
    ]
    for index, (boxes, fields) in enumerate(conditions):
        for split in ("train", "val"):
            add_to_split(project, f"{split}{index}", split, 2**index, boxes, subset="non_vfx", **fields)
    add_to_split(project, "photos", "val", 3, subset="imported")
    results_path = write_results_file(tmp_path / "results.json", [(2, quad, 0.9)])
    dimensions = set()
    for domain, result in evaluate_model(project, results_path, "val").domains.items():
        table = build_metrics_table(result.to_dict(), "", domain, "val")
        for key, (_, _, image_count, label_count, *_) in zip(table.slice_keys, table.rows, strict=True):
            selection = Selection.from_dict(key.build_selection(project, Selection()).to_dict())
            assert len(query_box_ids(project, selection)) == int(label_count), key
            assert not image_count or len(query_image_ids(project, selection)) == int(image_count), key
            dimensions.add(key.dimension)
    assert dimensions == {"", "class", *SLICE_DIMENSIONS}
