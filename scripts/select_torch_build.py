"""Prints the pip options that select torch's CPU build, if this machine should use it and can download it.

On Linux, PyPI has only the CUDA build, which needs some 4 GB of NVIDIA libraries. pip prefers `2.x+cpu` to
`2.x`, so it is enough to add the two packages' pages of PyTorch's index, and all else still comes from the
configured index. `INDEX_VARIABLE` names a mirror of that index, or disables it if it is empty.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

INDEX_VARIABLE = "SIMD3_TORCH_INDEX"
DEFAULT_INDEX_URL = "https://download.pytorch.org/whl/cpu"
TIMEOUT_S = 5
_NVIDIA_VENDOR_ID = "0x10de"


def has_nvidia_gpu() -> bool:
    """Return whether there is an NVIDIA driver, or a card whose driver may be installed later."""
    vendor_ids = (path.read_text().strip() for path in Path("/sys/bus/pci/devices").glob("*/vendor"))
    return bool(shutil.which("nvidia-smi")) or _NVIDIA_VENDOR_ID in vendor_ids


def has_configured_wheel_directory() -> bool:
    """Return whether pip is configured with its own store of wheels, as on a machine without internet."""
    settings = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    return bool(re.search(r"\.(find-links|no-index)=", settings))


def is_reachable(url: str) -> bool:
    with suppress(OSError, HTTPException, ValueError):
        urlopen(Request(url, headers={"User-Agent": "simd3-studio"}), timeout=TIMEOUT_S).close()
        return True
    return False


def select_pip_options() -> list[str]:
    if sys.platform != "linux" or has_nvidia_gpu():
        return []
    if (index_url := os.environ.get(INDEX_VARIABLE)) is None:
        index_url = "" if has_configured_wheel_directory() else DEFAULT_INDEX_URL
    if not index_url:
        return []
    page_urls = [f"{index_url.rstrip('/')}/{name}/" for name in ("torch", "torchvision")]
    if all(map(is_reachable, page_urls)):
        return [f"--find-links={url}" for url in page_urls]
    print(f"{index_url} does not answer, so torch comes from pip's index, with CUDA.", file=sys.stderr)
    return []


if __name__ == "__main__":
    print(*select_pip_options())
