"""The display check. It is separate from `doctor`, whose imports would slow every launch."""

import os
import sys

from studio.errors import StudioError


def require_display() -> None:
    """Raise `StudioError` if there is no display, since Qt would abort the process."""
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        raise StudioError(
            "There is no display for the window. The commands work without one: see `simd3 --help`."
        )
