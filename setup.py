"""The parts of the build that `pyproject.toml` cannot express: package discovery and the manual."""

import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithManual(build_py):
    """Also copies the documentation into the package, for Help ▸ Manual. A checkout's is read in place."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            manual_directory = Path(self.build_lib, "studio", "resources", "manual")
            shutil.rmtree(manual_directory, ignore_errors=True)  # an earlier build may have deleted pages
            shutil.copytree("docs", manual_directory / "docs")
            for name in ("README.md", "CHANGELOG.md", "LICENSE"):
                shutil.copy(name, manual_directory)


setup(
    packages=[*find_packages(include=["studio*"]), "studio.resources"], cmdclass={"build_py": BuildWithManual}
)
