"""Runs a script in an offscreen window, on a temporary project and with default settings."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.support.processes import run_simd3
from benchmarks.support.qt_automation import run_in_window, wait_until

if TYPE_CHECKING:
    from studio.ui.window import MainWindow


def import_and_review(
    write_source: Callable[[Path], object],
    import_options: list[object],
    script: Callable[["MainWindow"], object],
) -> None:
    """Import the directory that `write_source` fills, call `script` on the Review tab, and exit."""
    directory = tempfile.TemporaryDirectory()
    source, project = Path(directory.name, "source"), Path(directory.name, "project")
    source.mkdir()
    write_source(source)
    run_simd3("import", project, source, *import_options)
    os.environ.update(QT_QPA_PLATFORM="offscreen", HOME=directory.name, XDG_CONFIG_HOME=directory.name)

    def run_script(window: "MainWindow") -> None:
        with directory:  # `run_in_window` exits without unwinding
            wait_until(lambda: window.all_tabs_created and window.review_tab.canvas.image)
            script(window)

    run_in_window(project, run_script)
