"""The fixture of the stress tests: a temporary directory with special characters, and a fault log."""

import faulthandler
import os
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import psutil
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.live.presets import save_cameras
from studio.capture.plans.plan_file import load_plan, save_plan
from studio.dataset.check import check_project
from studio.dataset.database.project import DATABASE_NAME, Project
from studio.errors import describe_error
from studio.ui import messages
from studio.ui.application import SWITCH_INTERVAL_S
from studio.ui.settings import get_settings

MARKUP = "<b>x"
SPECIAL_NAMES = (MARKUP, "'); DROP TABLE boxes; --", "=1+1", "a && b", "%s {0}", "ünï 鳥", '"', " ")
SMALL_PLAN_TOML = "images = 48\n[rig]\nwidth = 320\nheight = 180\n[drones]\nradius_m = [5, 12]\n"
WATCHDOG_TIMEOUT_S = 90
fault_counts = Counter[str]()


def set_up_environment() -> Path:
    """Create the application, and a temporary home with a project and a dataset. Return the project."""
    home_directory = Path(tempfile.mkdtemp(prefix="stress ø'")).resolve()
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "XDG_CONFIG_HOME"), str(home_directory)))
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.chdir(home_directory)
    tempfile.tempdir = None
    with Project(home_directory / f"o'neil's {MARKUP} & prøject", create=True) as project:
        save_plan(project.directory, "small", SMALL_PLAN_TOML)
        capture_campaign(project, plan := load_plan("small", project.directory), workers=1)
        save_cameras(project, plan.rig.get_camera_settings())
        (dataset_directory := home_directory / f"{MARKUP} =set").mkdir()
        for index, image in enumerate(project.images()[:12]):
            image_path = dataset_directory / f"{SPECIAL_NAMES[index % 6]} {index}.jpg"
            shutil.copy(project.file_of(image), image_path)
            image_path.with_suffix(".txt").write_text(f"{index % 3} 0.5 0.5 0.2 0.2")
        (dataset_directory / "classes.txt").write_text("\n".join(["drone", *SPECIAL_NAMES[:2]]))
    QApplication([]).setQuitOnLastWindowClosed(False)
    QApplication.setStyle("Fusion")
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(home_directory))
    get_settings().setValue("live detections", False)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    sys.excepthook = lambda _, error, __: _explain_or_record(error)
    messages.describe_error = _explain_or_record
    faulthandler.enable()
    return project.directory


def _explain_or_record(error: BaseException) -> str | None:
    if (message := describe_error(error)) is None:
        record_fault("".join(traceback.format_exception(error, limit=-6)))
    return message


def record_fault(description: str) -> None:
    if not fault_counts[description]:
        print(f"FAULT: {description}", flush=True)
    fault_counts[description] += 1


def reset_watchdog() -> None:
    """Dump the stack and exit, unless this is called again within `WATCHDOG_TIMEOUT_S`."""
    faulthandler.dump_traceback_later(WATCHDOG_TIMEOUT_S, exit=True)


def verify_and_exit(home_directory: Path) -> None:
    """Record leaked processes and projects that fail `check`. The exit status is 1 after any fault."""
    for child in psutil.wait_procs(psutil.Process().children(recursive=True), timeout=30)[1]:
        record_fault(f"process {child.pid} was left running")
    for database_path in home_directory.rglob(DATABASE_NAME):
        with Project(database_path.parent) as project:
            if not (report := check_project(project)).ok:
                record_fault(f"{database_path}: {report.summary}")
    print(f"{len(fault_counts)} faults", flush=True)
    shutil.rmtree(home_directory)
    os._exit(bool(fault_counts))
