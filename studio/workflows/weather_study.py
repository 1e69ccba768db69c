"""The weather study: capture the same flights at every weather level, and evaluate a detector on each."""

from pathlib import Path

from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.capture.simulator_selection import build_builtin_spec
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.evaluation.coco_results import is_results_file
from studio.evaluation.studies.weather import WeatherStudy, evaluate_weather_levels
from studio.jobs import Job
from studio.models.registry import find_model, load_training_data

STUDY_DIRECTORY = "weather-study"
DEFAULT_SEED = 1000  # plans of one seed share their sites, and training sets mostly have low seeds


def run_weather_study(
    project: Project,
    model_name: str | Path,
    plan: str = "weather",
    image_count: int | None = None,
    seed: int | None = None,
    source: str | None = None,
    job: Job | None = None,
) -> WeatherStudy:
    """Evaluate `model_name` at each weather level, and return the `WeatherStudy`.

    If `source` is given, use that source of `project`. Otherwise capture `plan` in `STUDY_DIRECTORY`, a
    separate project whose images are excluded from training and reused for the next model.
    """
    job, model = job or Job(), find_model(project, model_name)
    training_data = load_training_data(project, model)
    if source:
        return evaluate_weather_levels(project, model, source, training_data, job)
    if is_results_file(model.path):
        raise StudioError("A results file has no detections for new images. Give --source, or a model.")
    loaded_plan, simulator = load_plan(plan, project.directory), build_builtin_spec(project.directory)
    with Project(project.directory / STUDY_DIRECTORY, create=True) as study_project:
        campaign = capture_campaign(
            study_project,
            loaded_plan,
            image_count,
            DEFAULT_SEED if seed is None else seed,
            simulator=simulator,
            job=job,
        )
        job.raise_if_stopping(campaign.summary)
        return evaluate_weather_levels(study_project, model, campaign.campaign, training_data, job)
