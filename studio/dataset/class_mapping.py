"""Mapping the class names of a dataset or model to those of the project."""

from collections.abc import Iterable, Mapping

from studio.dataset.files import ParseError
from studio.dataset.formats.parsing import ImportProblem, UnnamedClass, parse_class_name
from studio.dataset.formats.yolo_config import is_class_list
from studio.dataset.names import fold_case, normalize_class_name
from studio.errors import StudioError

EXCLUDED_CLASS = "-"
MAX_CLASSES = 2000


def suggest_mapping(names: Iterable[str], project_classes: Iterable[str]) -> dict[str, str]:
    """Return a mapping from each of `names` to the matching name in `project_classes`.

    A name without a match maps to itself, and an `UnnamedClass` maps to the empty string.
    """
    classes_by_folded_name = {fold_case(name): name for name in project_classes}
    return {
        name: ""
        if isinstance(name, UnnamedClass)
        else classes_by_folded_name.setdefault(normalize_class_name(name), name)
        for name in names
    }


def resolve_mapping(
    names: Iterable[str],
    project_classes: Iterable[str],
    requested: Mapping[str, str],
    previous: Mapping[str, str],
) -> dict[str, str]:
    """Return the suggested mapping, overridden by `previous` and then by `requested`."""
    names, overrides = list(names), {fold_case(name): target for name, target in previous.items()}
    for name, target in requested.items():
        if fold_case(name.strip()) not in map(fold_case, names):
            listed_names = ", ".join(names[:40]) or "none"
            raise StudioError(f"The dataset has no class '{name}' to map. Its classes are: {listed_names}.")
        try:
            overrides[fold_case(name.strip())] = parse_class_name(target)
        except ParseError as error:
            raise StudioError(f"'{name}' cannot be mapped: {error}. Write NAME=CLASS.") from None
    targets = {name: overrides.get(fold_case(name), name) for name in names}
    suggested_mapping = suggest_mapping(
        (target for target in targets.values() if not isinstance(target, UnnamedClass)), project_classes
    )
    mapping = {
        name: "" if isinstance(target, UnnamedClass) else suggested_mapping[target]
        for name, target in targets.items()
    }
    if len(set(mapping.values())) > MAX_CLASSES:
        raise StudioError(
            f"The dataset has more than the limit of {MAX_CLASSES:,} classes. Check its labels."
        )
    return mapping


def require_class_names(mapping: Mapping[str, str], problems: Iterable[ImportProblem]) -> None:
    """Raise `StudioError` if `mapping` has a class id without a name.

    The message includes the first of `problems` that concerns a class list or a YAML file.
    """
    if unnamed_ids := sorted(name for name, target in mapping.items() if not target):
        config_problems = (
            problem
            for problem in problems
            if is_class_list(problem.file) or problem.file.endswith((".yaml", ".yml"))
        )
        cause = next((f" ({problem})" for problem in config_problems), "")
        raise StudioError(
            f"The dataset does not name its classes {', '.join(unnamed_ids[:40])}{cause}.\n"
            f"Say what each is, as in --map {unnamed_ids[0]}=drone, or add a data.yaml or classes.txt."
        )


def parse_mapping(entries: Iterable[str]) -> dict[str, str]:
    """Parse `entries` of the form `NAME=CLASS` into a dictionary from name to class."""
    if invalid_entries := [entry for entry in entries if "=" not in entry]:
        raise StudioError(f"'{invalid_entries[0]}' is not a mapping. Write NAME=CLASS, as in UAV=drone.")
    return {name: target for name, _, target in (entry.rpartition("=") for entry in entries)}
