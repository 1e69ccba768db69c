"""The class names and split paths of a YOLO dataset, from a YAML file or a plain-text class list."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import yaml

from studio.dataset.files import ParseError, read_text
from studio.dataset.formats.file_index import FileIndex, get_path_components
from studio.dataset.formats.parsing import ImportProblem, parse_class_name
from studio.dataset.names import fold_case

MAX_FILE_BYTES = 2**20
MAX_SPLIT_PATHS, MAX_PATH_LENGTH, MAX_PATH_DEPTH = 2000, 1024, 64
_CLASS_LIST_NAMES = {
    "classes.txt",
    "labels.txt",
    "names.txt",
    "labelmap.txt",
    "predefined_classes.txt",
    "_classes.txt",
}
_ID_PATTERN = re.compile(r" *\d{1,9} *")
_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


@dataclass(frozen=True)
class YoloConfig:
    """The class names and splits that the YOLO configuration file at `path` defines.

    `split_paths` pairs each split with the unresolved path of a directory or an image list.
    """

    path: str
    class_names: dict[int, str]
    split_paths: list[tuple[str, str]] = field(default_factory=list)
    has_keypoints: bool = False

    @property
    def directory(self) -> str:
        return posixpath.dirname(self.path)


def is_class_list(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name in _CLASS_LIST_NAMES or name.endswith((".names", ".labels"))


def find_configs(file_index: FileIndex, problems: list[ImportProblem]) -> list[YoloConfig]:
    """Return the configs of the YAML files in `file_index` that define class names, shallowest first.

    If there are none, return only the config of the shallowest plain-text class list. A problem is appended
    to `problems` for each file that is invalid or contradicts the config in use for its directory.
    """
    configs: list[YoloConfig] = []
    class_list_paths = list(filter(is_class_list, file_index.list_by_suffix(".txt", ".names", ".labels")))
    for paths, parse in (
        (file_index.list_by_suffix(".yaml", ".yml"), parse_yaml_config),
        (class_list_paths, _parse_class_list),
    ):
        for path in sorted(
            paths, key=lambda path: (path.count("/"), "data" not in posixpath.basename(path), path)
        ):
            try:
                config = parse(path, read_text(file_index.get_absolute_path(path), MAX_FILE_BYTES))
            except ParseError as error:
                problems.append(ImportProblem(path, "", str(error)))
                continue
            if not config:
                continue
            active_config = find_nearest_config(configs, config.directory)
            if active_config is None or (
                parse is parse_yaml_config and active_config.directory != config.directory
            ):
                configs.append(config)
            elif _fold_class_names(active_config) != _fold_class_names(config):
                listed_names, active_names = (
                    ", ".join(candidate.class_names.values())[:200] for candidate in (config, active_config)
                )
                cause = (
                    f"it lists {listed_names}, which disagrees with {active_config.path}. "
                    f"That one is used: {active_names}"
                )
                problems.append(ImportProblem(path, "", cause, harmless=True))
    return configs


def find_nearest_config(configs: Sequence[YoloConfig], directory: str) -> YoloConfig | None:
    """Return the config in `directory` or its nearest ancestor that has one.

    If there is none, return the first of `configs`, or None if `configs` is empty.
    """
    ancestors = [
        config
        for config in configs
        if f"{directory}/".startswith(f"{config.directory}/") or not config.directory
    ]
    return max(ancestors, key=lambda config: len(config.directory), default=configs[0] if configs else None)


def parse_yaml_config(path: str, text: str) -> YoloConfig | None:
    """Return the config in `text`, the contents of the YAML file `path`, or None if it names no classes."""
    try:
        # BaseLoader builds only strings, lists and dicts: no code runs, and the class "no" stays a string.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ParseError(f"it is not valid YAML ({' '.join(str(error).split())[:160]})") from error
    names = document.get("names") if isinstance(document, dict) else None
    if not names or not isinstance(names, list | dict):
        return None
    names_by_key = (
        {str(class_id): name for class_id, name in enumerate(names)} if isinstance(names, list) else names
    )
    if not all(_ID_PATTERN.fullmatch(key) and isinstance(name, str) for key, name in names_by_key.items()):
        raise ParseError("its names must be a list, or a mapping from ids to names")
    # An alias repeats a long value at no cost in file size, so each distinct value is handled once.
    splits = dict.fromkeys(
        (split, split_path)
        for key, split in _SPLIT_KEYS.items()
        for split_path in (document[key] if isinstance(document.get(key), list) else [document.get(key)])
        if split_path and isinstance(split_path, str)
    )
    if len(splits) > MAX_SPLIT_PATHS:
        raise ParseError(f"its splits have more than the limit of {MAX_SPLIT_PATHS:,} paths")
    for split, split_path in splits:
        if len(split_path) > MAX_PATH_LENGTH or len(get_path_components(split_path)) > MAX_PATH_DEPTH:
            limit = f"{MAX_PATH_LENGTH:,} characters or {MAX_PATH_DEPTH} directories"
            raise ParseError(f"a path of its {split} split exceeds the limit of {limit}")
    parsed_names = {name: parse_class_name(name) for name in dict.fromkeys(names_by_key.values())}
    names_by_id = {int(key): parsed_names[name] for key, name in names_by_key.items()}
    return YoloConfig(path, names_by_id, list(splits), "kpt_shape" in document)


def _parse_class_list(path: str, text: str) -> YoloConfig | None:
    lines = text.strip().splitlines()
    if not all(map(str.strip, lines)):
        raise ParseError("it has an empty line among its names, so their ids are ambiguous; remove it")
    return YoloConfig(path, dict(enumerate(map(parse_class_name, lines)))) if lines else None


def _fold_class_names(config: YoloConfig) -> dict[int, str]:
    return {class_id: fold_case(name) for class_id, name in config.class_names.items()}
