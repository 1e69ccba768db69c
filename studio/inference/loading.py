"""Choosing the runtime for a model: torch on a GPU, otherwise ONNX Runtime on a cached conversion."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from studio.dataset.files import write_atomic
from studio.errors import ParseError, StudioError
from studio.inference.detector import Detector
from studio.inference.onnx_runtime import build_onnx_detector
from studio.jobs import suspend_garbage_collection
from studio.models.metadata import is_onnx_file
from studio.models.process import configure_ultralytics
from studio.processes import count_usable_cores

CACHE_VARIABLE = "SIMD3_CACHE"
CONVERSION_VERSION = 2  # raised whenever the same weights would give another graph
MAX_CACHED_GRAPHS = 8
GPU_BATCH_SIZE = 4


def load_detector(
    model_path: Path, digest: str, warn: Callable[[str | None], None], thread_count: int | None = None
) -> tuple[Detector, int]:
    """Return a detector for the model in `model_path`, and its batch size.

    If the ONNX conversion is cached and no GPU is detected, torch is not imported, which saves seconds.
    `thread_count` is for ONNX Runtime, and defaults to the number of usable cores.
    """
    thread_count = thread_count or count_usable_cores()
    if is_onnx_file(model_path):
        try:
            return build_onnx_detector(model_path.read_bytes(), thread_count), 1
        except ParseError as error:
            raise StudioError(
                f"{model_path} cannot be used: {error}. Give a YOLO detection model."
            ) from error
        except Exception as error:  # a foreign file can fail in any way
            raise StudioError(
                f"{model_path} is not a detector exported by `simd3 onnx` or Ultralytics, or is damaged."
            ) from error
    cache_path = _get_cache_directory() / f"{digest[:32]}-{CONVERSION_VERSION}.onnx"
    if not (may_have_gpu := _may_have_gpu()) and (detector := _load_cached(cache_path, thread_count)):
        return detector, 1

    with suspend_garbage_collection():
        configure_ultralytics()
        from studio.inference.onnx_conversion import ConversionError, convert_to_onnx
        from studio.inference.torch_runtime import build_torch_detector, load_for_inference
        from studio.models.network.devices import select_hardware

    hardware = select_hardware()
    warn(hardware.fallback_reason)
    if hardware.torch_device != "cpu":
        model = load_for_inference(model_path, hardware.torch_device)
        return build_torch_detector(model, use_graphs=hardware.is_nvidia), GPU_BATCH_SIZE
    if may_have_gpu and (detector := _load_cached(cache_path, thread_count)):
        return detector, 1
    model = load_for_inference(model_path, "cpu")
    failure_path = cache_path.with_suffix(".failed.onnx")  # an empty entry, so that no later start retries
    if not failure_path.exists():
        try:
            _store_cached(cache_path, graph := convert_to_onnx(model))
            return build_onnx_detector(graph, thread_count), 1
        except ConversionError:
            _store_cached(failure_path, b"")
    return build_torch_detector(model), 1


def _may_have_gpu() -> bool:
    """Return whether an NVIDIA, AMD or Apple GPU may be present, without importing torch."""
    has_nvidia_gpu = bool(shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES"))
    return has_nvidia_gpu or Path("/dev/kfd").exists() or sys.platform == "darwin"


def _get_cache_directory() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("simd3-studio")) / "onnx"


def _load_cached(path: Path, thread_count: int) -> Detector | None:
    with suppress(Exception):  # a missing or damaged entry is converted again
        detector = build_onnx_detector(path.read_bytes(), thread_count)
        path.touch()
        return detector
    return None


def _store_cached(path: Path, graph: bytes) -> None:
    with suppress(OSError):  # without a cache, detection only starts more slowly
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, graph)
        for stale_path in sorted(path.parent.glob("*.onnx"), key=os.path.getmtime)[:-MAX_CACHED_GRAPHS]:
            stale_path.unlink()
