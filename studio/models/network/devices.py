"""Device selection, and the training parameters that depend on the device."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass

import torch
import ultralytics
from torchvision.ops import nms

from studio.errors import StudioError
from studio.processes import ParentConnection

# Pixels per batch: what fits in a CPU's caches, and what a medium model fits in each gigabyte of a GPU.
CPU_BATCH_PX, GPU_BATCH_PX_PER_GB = 16 * 128**2, 500_000
# A batch exceeds the base size only as far as the GPU can work on it in parallel.
BASE_BATCH_SIZE, BATCH_PX_PER_MULTIPROCESSOR = 16, 2**16
MIN_STEPS_PER_EPOCH = 32  # with a batch above the base size
# The cards that have tensor cores but no bfloat16. On the GTX 16 series, float16 gives NaN losses.
FLOAT16_GPU_PATTERN = r"RTX|Tesla T4|V100|TITAN V"
MIN_BATCH_SIZE = 2
NVIDIA_SMI_TIMEOUT_S = 10
TORCH_BUILDS_URL = "https://pytorch.org/get-started/locally/"
CUDA_INSTALL_COMMAND = (
    "python -m pip install --force-reinstall torch torchvision "
    "--index-url https://download.pytorch.org/whl/cu130"
)


@dataclass(frozen=True)
class Hardware:
    """The selected device. `gpus` are CUDA indices, and `gpu_memory_gb` is that of the smallest GPU.

    `autocast_dtype` is for mixed-precision training. `fallback_reason` explains why a GPU of this computer is
    not used, and gives the remedy.
    """

    name: str
    gpus: tuple[int, ...] = ()
    mps: bool = False
    gpu_memory_gb: float = 0
    multiprocessor_count: int = 0
    autocast_dtype: torch.dtype | None = None
    fallback_reason: str | None = None

    @property
    def device(self) -> str:
        """The device in Ultralytics' notation: cpu, mps or 0,1."""
        return ",".join(map(str, self.gpus)) or self.torch_device

    @property
    def torch_device(self) -> str:
        return f"cuda:{self.gpus[0]}" if self.gpus else "mps" if self.mps else "cpu"

    @property
    def default_crop_px(self) -> int:
        return 256 if self.gpu_memory_gb else 128

    @property
    def is_nvidia(self) -> bool:
        return bool(self.gpus and torch.version.cuda)  # torch also lists AMD's GPUs as CUDA devices

    def compute_batch_size(self, pixels_per_image: int, images_per_epoch: int | None = None) -> int:
        """Return the batch size of all GPUs together. `images_per_epoch` is None without an epoch limit."""
        gpu_count = max(len(self.gpus), 1)
        parallel_size = self.multiprocessor_count * BATCH_PX_PER_MULTIPROCESSOR // pixels_per_image
        if images_per_epoch:
            parallel_size = min(parallel_size, images_per_epoch // (MIN_STEPS_PER_EPOCH * gpu_count))
        fitting_size = int((self.gpu_memory_gb * GPU_BATCH_PX_PER_GB or CPU_BATCH_PX) / pixels_per_image)
        return gpu_count * max(min(fitting_size, max(parallel_size, BASE_BATCH_SIZE)), MIN_BATCH_SIZE)


def get_memory_format(device: str | torch.device) -> torch.memory_format:
    """Return the fastest tensor layout for convolutions on `device`.

    Ultralytics found channels-last to give wrong results on MPS, and to be slower with CUDA on Windows.
    """
    device_type = torch.device(device).type
    is_unsuitable = device_type == "mps" or (device_type == "cuda" and sys.platform == "win32")
    return torch.contiguous_format if is_unsuitable else torch.channels_last


class UnusableDeviceError(StudioError):
    """Raised when a device that torch lists fails the test computation."""


def select_hardware(device: str | None = None) -> Hardware:
    """Return the `Hardware` for `device` (cpu, mps, or comma-separated CUDA indices).

    Raise `StudioError` if that device does not work. The default is the first device that passes a test
    computation: each CUDA GPU, MPS, then the CPU.
    """
    available_indices = [str(index) for index in range(torch.cuda.device_count())]
    available_indices += ["mps"] * torch.backends.mps.is_available()
    if device == "cpu":
        return _select_cpu(None)
    if device:
        requested_indices = list(dict.fromkeys(device.replace(" ", "").split(",")))
        if not set(requested_indices) <= set(available_indices):
            message = f"There is no device '{device}'. Choose from: {', '.join(['cpu', *available_indices])}."
            raise StudioError(" ".join(filter(None, [message, _explain_unlisted_gpu()])))
        return _select_gpus(requested_indices)
    failures = []
    for candidate in available_indices:
        try:
            return _select_gpus([candidate])
        except UnusableDeviceError as error:
            failures.append(str(error))
    reason = failures[0] if failures else _explain_unlisted_gpu()
    return _select_cpu(reason and f"Using the CPU. {reason}")


def _select_cpu(fallback_reason: str | None) -> Hardware:
    # Optimizers, seeding and data loaders call any GPU that torch lists, even for a model on the CPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    torch.cuda.is_available = lambda: False
    torch.cuda.device_count = lambda: 0
    # Without native instructions, bfloat16 is far slower than float32.
    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None
    return Hardware("the CPU", autocast_dtype=dtype, fallback_reason=fallback_reason)


def _select_gpus(identifiers: list[str]) -> Hardware:
    if identifiers == ["mps"]:
        _probe_device("mps", "Apple's GPU (MPS)", "Update macOS.")
        # The memory is shared with the rest of the system, so training plans on half of it.
        return Hardware(
            "Apple's GPU (MPS)", mps=True, gpu_memory_gb=torch.mps.recommended_max_memory() / 2**31
        )
    indices = tuple(map(int, identifiers))
    remedy = f"Update the NVIDIA driver, or install a torch build for this GPU: {TORCH_BUILDS_URL}"
    for index in indices:
        _probe_device(f"cuda:{index}", f"CUDA GPU {index}", remedy)
    properties = [torch.cuda.get_device_properties(index) for index in indices]
    has_bfloat16 = all(gpu.major >= 8 for gpu in properties)
    has_float16 = all(re.search(FLOAT16_GPU_PATTERN, gpu.name) for gpu in properties)
    return Hardware(
        ", ".join(gpu.name for gpu in properties),
        indices,
        gpu_memory_gb=min(gpu.total_memory for gpu in properties) / 2**30,
        multiprocessor_count=min(gpu.multi_processor_count for gpu in properties),
        autocast_dtype=torch.bfloat16 if has_bfloat16 else torch.float16 if has_float16 else None,
    )


def _probe_device(device: str, name: str, remedy: str) -> None:
    try:
        run_training_step(device)
    except Exception as error:  # torch raises RuntimeError, AssertionError and types of its own
        cause = str(error).strip().partition("\n")[0].partition(" Please ")[0].rstrip(".")
        if "out of memory" in cause:
            cause, remedy = "it is out of memory", "Close other programs that use it."
        raise UnusableDeviceError(
            f"{name} fails with torch {torch.__version__}: {cause}. {remedy}"
        ) from error


@torch.inference_mode(False)
@torch.enable_grad()
def run_training_step(device: str) -> None:
    """Run one kernel from each library that training needs: cuDNN, cuBLAS, the optimizer and torchvision."""
    weight = torch.ones(8, 3, 3, 3, device=device, requires_grad=True)
    features = torch.conv2d(torch.ones(2, 3, 16, 16, device=device), weight).flatten(1)
    (features @ features.T).mean().backward()
    torch.optim.AdamW([weight], fused=True).step()
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 4]], device=device)
    if len(nms(boxes, boxes[:, 2], 0.5)) != 1 or not weight.isfinite().all():
        raise RuntimeError("a test computation gave a wrong result")


def _explain_unlisted_gpu() -> str | None:
    """Return a message if the NVIDIA driver lists a GPU but torch is a CPU-only build, otherwise None."""
    if torch.version.cuda or not (name := _query_nvidia_gpu_name()):
        return None
    return (
        f"torch {torch.__version__} is a CPU-only build, so it cannot use the {name}. In the studio's "
        f"environment, run `{CUDA_INSTALL_COMMAND}` (builds for older GPUs: {TORCH_BUILDS_URL})."
    )


def _query_nvidia_gpu_name() -> str | None:
    if program := shutil.which("nvidia-smi"):
        command = [program, "--query-gpu=name", "--format=csv,noheader"]
        with suppress(OSError, subprocess.SubprocessError):
            output = subprocess.check_output(command, text=True, timeout=NVIDIA_SMI_TIMEOUT_S)
            return output.strip().partition("\n")[0]
    return None


def describe_hardware(parent: ParentConnection) -> str:
    hardware = select_hardware()
    parent.warn(hardware.fallback_reason)
    return f"Ultralytics {ultralytics.__version__} and torch {torch.__version__}, on {hardware.name}"
