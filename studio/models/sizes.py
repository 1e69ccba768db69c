"""Layer, parameter and GFLOP counts of the architectures."""

from studio.errors import StudioError
from studio.jobs import Job
from studio.models.architectures import ARCHITECTURES, FAMILY_NOTES
from studio.models.process import run_in_ultralytics_process

_DEFAULT_ARCHITECTURES = [
    "compact",
    "convnext",
    "resnet18",
    *(f"yolov5m{p6}{c3b}" for p6 in ("", "-p6") for c3b in ("", "-c3b-a", "-c3b-b")),
]


def measure_architectures(names: list[str] | None, job: Job) -> dict[str, dict[str, float]]:
    """Build each architecture in `names` with two classes; return its layers, parameters and GFLOPs."""
    if unknown_names := [name for name in names or () if name not in ARCHITECTURES]:
        raise StudioError(f"There is no architecture '{unknown_names[0]}'. {' '.join(FAMILY_NOTES)}")
    job.report_progress("Measuring")
    return run_in_ultralytics_process(
        "measuring", "studio.models.network.builder:measure_models", names or _DEFAULT_ARCHITECTURES, job=job
    )
