import shutil
from dataclasses import replace

import pytest

from studio.dataset.records import IMPORTED_SUBSET
from studio.errors import JobStoppedError
from studio.evaluation.reports.studies import build_experiment_report, build_weather_report
from studio.jobs import Job
from studio.models.runs import find_run, list_runs, update_run
from studio.models.training_options import TrainingOptions
from studio.train.experiment import run_experiment
from studio.workflows.weather_study import run_weather_study
from tests.samples import SMALL_PLAN_TOML, add_to_split


def test_the_weather_study_captures_into_a_separate_project(trained, tmp_path):
    series = "[parts.study]\nimages = 12\nseries = [{}, { fog = 0.1 }, { snow = 0.5 }]\n"
    (tmp_path / "levels.toml").write_text(f"label_faint = true\n{SMALL_PLAN_TOML}{series}")
    study = run_weather_study(trained, "run1", str(tmp_path / "levels.toml"))
    assert {weather: list(curve.levels) for weather, curve in study.curves.items()} == {
        "fog": [0, 0.1],
        "snow": [0, 0.5],
    }
    assert len({scores.labels for curve in study.curves.values() for scores, _ in curve.levels.values()}) == 1
    assert "Fog: the same 4 views" in build_weather_report(trained, study).to_text()
    assert len(trained.list_image_ids()) == 96


def test_the_experiment_has_equal_runs_resumes_and_reports_each_test_set(trained):
    add_to_split(trained, "held-out", "test", 2)
    add_to_split(trained, "photos", "test", 2, subset=IMPORTED_SUBSET)
    options, job = TrainingOptions("yolov5n", epochs=1, seed=3), Job()
    job.stop()
    with pytest.raises(JobStoppedError, match="same experiment again"):
        run_experiment(trained, options, job)
    runs, finished_run = list_runs(trained)[2::-1], find_run(trained, "run1")
    assert [run.model for run in runs] == ["yolov5n", "yolov5n-c3b-a", "yolov5n-c3b-b"]
    assert (
        len(
            {
                (run.snapshot_id, replace(TrainingOptions.from_settings(run.settings), model=""))
                for run in runs
            }
        )
        == 1
    )

    # Training C3b is tested elsewhere. Here each run gets a copy of finished weights.
    for run in runs:
        shutil.copy(finished_run.weights, run.weights)
        sizes = {
            key: finished_run.settings[key]
            for key in ("layers", "parameters", "gflops", "steps", "window_px")
        }
        update_run(trained, run, status="finished", settings=run.settings | sizes)
    experiment = run_experiment(trained, options)
    assert [run.name for run in experiment.runs] == [run.name for run in runs]
    assert {name: test.differences[0].kind for name, test in experiment.comparisons.items()} == {
        "Captured": "synthetic",
        "Import photos": "real",
    }
    text = build_experiment_report(trained, experiment).to_text()
    assert "too few sequences to tell" in text and "35.25" in text and "variant B" in text
