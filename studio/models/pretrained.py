"""ImageNet backbone weights, which are downloaded only on request and shared by all projects."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from studio.dataset.files import write_atomic
from studio.errors import StudioError
from studio.jobs import Job
from studio.processes import ParentConnection, ProcessGroup, WorkerResult

DIRECTORY_VARIABLE = "SIMD3_PRETRAINED"
_FILE_NAME = "model.safetensors"  # this format cannot contain code


@dataclass(frozen=True)
class Backbone:
    repository: str
    size_mb: int
    licence: str
    sha256: str


BACKBONES = {
    "resnet18": Backbone(
        "timm/resnet18.a1_in1k",
        47,
        "Apache-2.0",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "convnext": Backbone(
        "timm/convnext_pico.d1_in1k",
        36,
        "Apache-2.0",
        "886829b6326981758d9996f4f18b3ac61c49f259cb9fad37ef1d1e8306b64875",
    ),
    "mobilenet": Backbone(
        "timm/mobilenetv2_100.ra_in1k",
        14,
        "Apache-2.0",
        "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
    ),
}


def get_backbone_path(name: str) -> Path:
    directory = (
        os.environ.get(DIRECTORY_VARIABLE) or platformdirs.user_data_path("simd3-studio") / "pretrained"
    )
    return Path(directory).resolve() / f"{name}.safetensors"


def find_downloaded_backbones() -> dict[str, Path]:
    return {name: get_backbone_path(name) for name in BACKBONES if get_backbone_path(name).is_file()}


def require_backbone(name: str) -> None:
    if name not in find_downloaded_backbones():
        raise StudioError(
            f"The ImageNet weights of {name} are not on this computer. Fetch them with "
            f"`simd3 download {name}` or Train ▸ Download ImageNet Weights, or choose another model."
        )


def download_backbones(
    name: str | None = None, source_path: Path | None = None, job: Job | None = None
) -> list[Path]:
    """Download the backbone `name`, or all backbones, from the Hugging Face hub, and return their paths.

    With `source_path`, install that local copy instead of downloading.
    """
    if name and name not in BACKBONES:
        raise StudioError(f"There are no weights named '{name}'. Choose from: {', '.join(BACKBONES)}.")
    names = [name] if name else list(BACKBONES)
    if source_path:
        return [_store_backbone(names, source_path.read_bytes(), str(source_path))]
    for backbone_name in names:
        path = get_backbone_path(backbone_name)
        if not (path.is_file() and _identify_backbone(path.read_bytes()) == backbone_name):
            _store_backbone([backbone_name], _download_backbone(backbone_name, job or Job()), "The download")
    return [*map(get_backbone_path, names)]


def format_download_prompt() -> str:
    """Return the confirmation text that is shown before the network is contacted."""
    descriptions = (
        f"{backbone.repository} ({backbone.size_mb} MB, {backbone.licence})"
        for backbone in BACKBONES.values()
    )
    return f"Download {', '.join(descriptions)} from huggingface.co? The starter does not need them."


def _download_backbone(name: str, job: Job) -> bytes:
    job.report_progress(f"Downloading {name}", note=f"{BACKBONES[name].size_mb} MB")
    # A download can be cancelled only by terminating its process.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        ProcessGroup("download", {"HF_HUB_DISABLE_TELEMETRY": "1"}) as processes,
    ):
        processes.start(f"{__name__}:fetch_from_hub", BACKBONES[name].repository, directory)
        return Path(processes.wait_for_message(WorkerResult, job).result).read_bytes()


def _store_backbone(expected_names: list[str], content: bytes, origin: str) -> Path:
    if not (name := _identify_backbone(content)) or name not in expected_names:
        repositories = " or ".join(BACKBONES[expected_name].repository for expected_name in expected_names)
        raise StudioError(f"{origin} is not the {_FILE_NAME} of {repositories}, or is damaged.")
    path = get_backbone_path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, content)
    return path


def _identify_backbone(content: bytes) -> str | None:
    """Return the name of the backbone whose SHA-256 matches `content`, or None."""
    digest = hashlib.sha256(content).hexdigest()
    return next((name for name, backbone in BACKBONES.items() if backbone.sha256 == digest), None)


def fetch_from_hub(_: ParentConnection, repository: str, directory: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, _FILE_NAME, local_dir=directory, token=False)
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        raise StudioError(
            f"{repository} could not be fetched from huggingface.co. Check the connection, or give a copy "
            f"of its {_FILE_NAME} with `simd3 download --from FILE`."
        ) from error
