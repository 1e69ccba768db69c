"""A small capture with Mesa's software renderer, with which the GPU's capture is compared."""

import os
from pathlib import Path

from benchmarks.support.gpu.common import Setup
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import parse_plan
from studio.dataset.database.project import Project

SMALL_PLAN_TOML = """
images = 48
images_per_backdrop = 2
rig = { width = 640, height = 360 }
drones = { radius_m = [7, 24] }
birds = { radius_m = [8, 26] }
"""
SOFTWARE_ENVIRONMENT = {
    "LIBGL_ALWAYS_SOFTWARE": "1",
    "__EGL_VENDOR_LIBRARY_FILENAMES": "/usr/share/glvnd/egl_vendor.d/50_mesa.json",
}


def capture_small_plan(project_directory: Path) -> None:
    with Project(project_directory, create=True) as project:
        capture_campaign(project, parse_plan(SMALL_PLAN_TOML, "small"))


def get_renderer_name(project: Project) -> str:
    return project.query_value("SELECT renderer FROM sequences")


def run_check(setup: Setup) -> None:
    os.environ |= SOFTWARE_ENVIRONMENT
    capture_small_plan(setup.reference_directory)  # renders nothing if the capture is complete
    with Project(setup.reference_directory) as project:
        print(f"  {len(project.list_image_ids())} images by {get_renderer_name(project)}")
