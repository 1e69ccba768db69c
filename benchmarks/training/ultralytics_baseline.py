"""Accuracy of stock `yolo train` with the data and time of training.default_accuracy. Pin it to one core.

Every setting but the time limit has its default. It runs offline, so pass a copy of yolo26n.pt as
`--model` to start from COCO weights.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib

from benchmarks.support.processes import run_simd3
from benchmarks.support.training_sets import (
    create_parser,
    format_evaluation,
    prepare_test_set,
    prepare_training_set,
)
from studio.dataset.database.project import Project


def configure_offline_mode(config_directory: Path) -> None:
    # Ultralytics downloads this font if it is absent, even in offline mode.
    (font_directory := config_directory / "Ultralytics").mkdir(parents=True)
    shutil.copy(
        Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), font_directory / "Arial.ttf"
    )
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(config_directory))


def train_baseline(data_path: Path, model: str, minutes: float, output_directory: Path) -> Path:
    """Return the path of the best weights."""
    settings = {"data": data_path, "model": model, "time": minutes / 60, "project": output_directory}
    command = [Path(sys.executable).with_name("yolo"), "train"]
    command += [f"{key}={value}" for key, value in settings.items()]
    with (output_directory / "training.log").open("w") as log:
        subprocess.run(command, stdout=log, stderr=log, check=True, cwd=output_directory)
    print((output_directory / "train" / "results.csv").read_text(), flush=True)
    return output_directory / "train" / "weights" / "best.pt"


def predict_coco_results(weights_path: Path, project_directory: Path) -> list[dict]:
    from ultralytics import YOLO  # it reads the environment variables on import

    model = YOLO(weights_path)
    with Project(project_directory) as project:
        return [
            {
                "image_id": image.id,
                "category_id": int(class_id),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": score,
            }
            for image in project.images()
            for prediction in model.predict(project.file_of(image), conf=0.001, verbose=False)
            for x1, y1, x2, y2, score, class_id in prediction.boxes.data.tolist()
        ]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--model", default="yolo26n.yaml")
    options = parser.parse_args()

    configure_offline_mode(output_directory := options.working_directory / "stock")
    export_directory, results_path = output_directory / "export", output_directory / "results.json"
    run_simd3("export", prepare_training_set(options.working_directory), export_directory, "--link")
    weights_path = train_baseline(
        export_directory / "data.yaml", options.model, options.minutes, output_directory
    )
    test_directory = prepare_test_set(options.working_directory)
    results_path.write_text(json.dumps(predict_coco_results(weights_path, test_directory)))
    evaluation = run_simd3("evaluate", test_directory, results_path, "--split", "test").output
    print("test set,", format_evaluation(evaluation), flush=True)
