import sys

import moderngl
import pytest

from studio.capture.builtin.gl import create_context


@pytest.mark.skipif(sys.platform != "linux", reason="EGL is used only on Linux")
def test_a_device_that_cannot_be_opened_is_skipped(monkeypatch):
    def open_device(*_, device_index, **__):
        if device_index < 2:
            raise Exception("eglInitialize failed (0x3001)")
        return type("Context", (), {"device_index": device_index})

    monkeypatch.setattr(moderngl, "create_context", open_device)
    assert create_context().device_index == 2
