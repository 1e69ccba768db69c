"""The installer selects torch's CPU build where it can be downloaded. A local server is the index."""

import re
import socket
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from scripts import select_torch_build
from scripts.select_torch_build import INDEX_VARIABLE, select_pip_options

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's torch has no CUDA")


def write_wheel(directory, name, version, requirement=None):
    directory.mkdir(parents=True, exist_ok=True)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(
            f"{name}-{version}.dist-info/METADATA",
            metadata + (f"Requires-Dist: {requirement}\n" if requirement else ""),
        )


@pytest.fixture(autouse=True)
def index_url(tmp_path, monkeypatch):
    """Serve the CPU builds under `cpu`, and the CUDA builds under `pypi`, to a machine without a GPU."""
    write_wheel(tmp_path / "pypi/nvidia", "nvidia", "1")
    write_wheel(tmp_path / "pypi/torch", "torch", "2.14.1", "nvidia")
    write_wheel(tmp_path / "pypi/torchvision", "torchvision", "0.29.1", "torch==2.14.1")
    write_wheel(tmp_path / "cpu/torch", "torch", "2.14.1+cpu")
    write_wheel(tmp_path / "cpu/torchvision", "torchvision", "0.29.1+cpu", "torch==2.14.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(select_torch_build, "DEFAULT_INDEX_URL", f"{url}/cpu")
        monkeypatch.setattr(select_torch_build, "has_nvidia_gpu", lambda: False)
        monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in (INDEX_VARIABLE, "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_EXTRA_INDEX_URL"):
            monkeypatch.delenv(name, raising=False)
        yield url
        server.shutdown()


def test_pip_selects_the_cpu_builds_and_no_cuda_library(index_url):
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--no-cache-dir"]
    options = ["--disable-pip-version-check", f"--index-url={index_url}/pypi", *select_pip_options()]
    output = subprocess.check_output([*command, *options, "torch", "torchvision"], text=True)
    assert re.findall("Would install (.*)", output) == ["torch-2.14.1+cpu torchvision-0.29.1+cpu"]


def test_a_machine_with_an_nvidia_gpu_keeps_the_cuda_build(monkeypatch):
    monkeypatch.setattr(select_torch_build, "has_nvidia_gpu", lambda: True)
    assert select_pip_options() == []


def test_a_configured_wheel_directory_is_used_unless_an_index_is_named(index_url, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert select_pip_options() == []
    monkeypatch.setenv(INDEX_VARIABLE, f"{index_url}/cpu/")
    assert len(select_pip_options()) == 2


def test_a_silent_or_incomplete_index_is_skipped_with_a_note(index_url, monkeypatch, capsys):
    monkeypatch.setattr(select_torch_build, "TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in (f"http://127.0.0.1:{listener.getsockname()[1]}", f"{index_url}/missing"):
            monkeypatch.setenv(INDEX_VARIABLE, url)
            assert select_pip_options() == []
            assert f"{url} does not answer" in capsys.readouterr().err
