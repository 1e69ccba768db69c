"""Loading, editing and saving of plan files in TOML."""

import re
import textwrap
from itertools import takewhile
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from studio.capture.plans.plan import Plan
from studio.capture.scene.rig import CameraArray
from studio.capture.toml_config import parse_toml, read_toml_text, validate_model
from studio.dataset.files import write_atomic
from studio.dataset.names import sanitize_stem
from studio.errors import StudioError
from studio.resource_files import list_resource_names, read_resource_text

PLANS_DIRECTORY = "plans"
_MAX_DESCRIPTION_LENGTH = 200


def list_plan_names(project_directory: Path | None = None) -> list[str]:
    """Return the names of the bundled plans, followed by those in `project_directory`."""
    project_plans = (
        sorted(path.stem for path in (project_directory / PLANS_DIRECTORY).glob("*.toml"))
        if project_directory
        else []
    )
    return list(dict.fromkeys([*list_resource_names("plans", ".toml"), *project_plans]))


def read_plan_text(name_or_path: str | Path, project_directory: Path | None = None) -> str:
    if name_or_path in list_plan_names():
        return read_resource_text("plans", f"{name_or_path}.toml")
    path = Path(name_or_path).expanduser()
    if project_directory and not path.is_file() and name_or_path in list_plan_names(project_directory):
        path = project_directory / PLANS_DIRECTORY / f"{name_or_path}.toml"
    if not path.is_file():
        plan_names = ", ".join(list_plan_names(project_directory))
        raise StudioError(f"There is no plan '{path}'. Give a TOML file, or one of: {plan_names}.")
    return read_toml_text(path)


def load_plan(name_or_path: str | Path = "default", project_directory: Path | None = None) -> Plan:
    """Return the `Plan` for `name_or_path`: a bundled plan's name, a project plan's name or a TOML path."""
    return parse_plan(read_plan_text(name_or_path, project_directory), name_or_path)


def parse_plan(text: str, origin: str | Path) -> Plan:
    """Parse the TOML `text` and return a `Plan`, with omitted keys taken from the default plan.

    `origin` is the name or path of the plan, which error messages include.
    """
    defaults, overrides = parse_toml(read_plan_text("default"), "default"), parse_toml(text, origin)
    if isinstance(rig := overrides.get("rig"), dict) and "tilt_deg" in rig:
        defaults["rig"]["tilt_spread_deg"] = 0  # an explicit tilt is not randomized
    merged_values = {"name": Path(origin).name.removesuffix(".toml"), **defaults}
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(defaults.get(key), dict)
        merged_values[key] = {**defaults[key], **value} if both_tables else value
    plan = validate_model(Plan, merged_values, origin)
    if plan.parts and "images" not in overrides:
        total_image_count = sum(sum(part.images.values()) for part in plan.parts.values())
        return validate_model(Plan, {**merged_values, "images": total_image_count}, origin)
    return plan


def extract_description(text: str) -> str:
    """Return the first sentence of the leading comment in `text`."""
    comment = " ".join(
        line.lstrip("# ") for line in takewhile(lambda line: line[:1] == "#", text.splitlines())
    )
    return textwrap.shorten(re.split(r"(?<=\.) ", comment)[0], _MAX_DESCRIPTION_LENGTH, placeholder="…")


def is_valid_toml(text: str) -> bool:
    try:
        tomlkit.parse(text)
    except (TOMLKitError, RecursionError):
        return False
    return True


def set_toml_value(text: str, key: str, value: object) -> str:
    """Return TOML `text` with the dotted `key` set to `value`, preserving comments."""
    document = table = tomlkit.parse(text)
    *headings, name = key.split(".")
    for heading in headings:
        if not isinstance(table.get(heading), dict):
            table[heading] = tomlkit.table()
        table = table[heading]
    if isinstance(value, dict):
        value, items = tomlkit.inline_table(), value
        value.update(items)
    table[name] = value
    return tomlkit.dumps(document)


def set_plan_cameras(text: str, origin: str, cameras: CameraArray) -> str:
    """Return plan `text` with each rig setting that differs from `cameras` updated."""
    current_settings = parse_plan(text, origin).rig.get_camera_settings()
    for name, value in cameras.get_camera_settings().items():
        text = text if value == current_settings[name] else set_toml_value(text, f"rig.{name}", value)
    return text


def save_plan(project_directory: Path, name: str, text: str) -> None:
    """Validate `text` and save it as the project's plan `name`, overwriting any existing one."""
    if not re.fullmatch(r"\w[\w -]{0,59}", name):
        raise StudioError("A plan's name is up to 60 letters, digits, spaces and hyphens.")
    if sanitize_stem(name) != name:
        raise StudioError(f"'{name}' is not a valid file name on every system. Choose another name.")
    if name.casefold() in list_plan_names():
        raise StudioError(f"'{name}' is a bundled plan. Choose another name.")
    parse_plan(text, name)
    (project_directory / PLANS_DIRECTORY).mkdir(exist_ok=True)
    write_atomic(project_directory / PLANS_DIRECTORY / f"{name}.toml", text.encode())
