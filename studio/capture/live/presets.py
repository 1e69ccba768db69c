"""Scene presets and default camera settings, stored in the project's settings."""

import json
from collections.abc import Mapping

from studio.capture.scene.scenario import Scenario
from studio.dataset.database.project import Project
from studio.errors import StudioError

MAX_NAME_LENGTH = 60
_PRESET_KEY_PREFIX = "preset "
_CAMERAS_KEY = "live cameras"


def list_preset_names(project: Project) -> list[str]:
    return [key.removeprefix(_PRESET_KEY_PREFIX) for key in project.list_setting_keys(_PRESET_KEY_PREFIX)]


def save_preset(project: Project, name: str, scenario: Scenario) -> None:
    """Store `scenario` as the preset `name`, overwriting any existing one."""
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise StudioError(f"A preset needs a name of up to {MAX_NAME_LENGTH} characters.")
    project.set_setting(_PRESET_KEY_PREFIX + name, scenario.model_dump_json())


def load_preset(project: Project, name: str) -> Scenario:
    if scenario_json := project.get_setting(_PRESET_KEY_PREFIX + name):
        return Scenario.model_validate_json(scenario_json)
    raise StudioError(f"The project has no preset '{name}'.")


def save_cameras(project: Project, fields: Mapping[str, object]) -> None:
    project.set_setting(_CAMERAS_KEY, json.dumps(fields))


def load_cameras(project: Project) -> dict[str, float]:
    """Return the saved camera settings, or an empty dict if there are none."""
    return json.loads(project.get_setting(_CAMERAS_KEY) or "{}")


def remove_preset(project: Project, name: str) -> None:
    project.delete_setting(_PRESET_KEY_PREFIX + name)
