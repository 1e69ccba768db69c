"""Comparison of a JSON document's keys, at every depth, with those listed in data/json_keys.toml."""

import tomllib
from collections import defaultdict
from pathlib import Path

EXPECTED_KEYS_PATH = Path(__file__).parent / "data" / "json_keys.toml"
# The keys of these objects are data, such as class names or run names, and not field names.
DATA_KEYED_OBJECTS = {
    *("boxes", "classes", "mapping", "environments", "sources", "cameras", "weathers", "subsets"),
    *("models", "runs", "tests", "thresholds", "sites", "parts", "mask_colours", "kept", "source_splits"),
}


def collect_keys(document):
    """Return the sorted keys of each object in `document`, by the object's path.

    In a path, `[]` stands for the items of a list, and `*` for keys that are data.
    """
    keys_by_path = defaultdict(set)

    def visit(value, path):
        if isinstance(value, list):
            for item in value:
                visit(item, f"{path}[]")
        elif isinstance(value, dict):
            is_data_keyed = path.rpartition(".")[2] in DATA_KEYED_OBJECTS or path.endswith(".slices.*")
            for key, item in value.items():
                if not is_data_keyed:
                    keys_by_path[path].add(key)
                # Every type of slice has the same structure, so they share one path.
                visit(item, f"{path}.{'*' if is_data_keyed or path.endswith('.slices') else key}")

    visit(document, "$")
    return {path: sorted(keys) for path, keys in keys_by_path.items()}


def assert_keys(name, document):
    """Assert that `document` has exactly the keys of the table `name`."""
    table = tomllib.loads(EXPECTED_KEYS_PATH.read_text(encoding="utf-8"))[name]
    actual_keys, expected_keys = collect_keys(document), {path: keys.split() for path, keys in table.items()}
    differences = {
        path: {"actual": actual_keys.get(path), "expected": expected_keys.get(path)}
        for path in actual_keys.keys() | expected_keys.keys()
        if actual_keys.get(path) != expected_keys.get(path)
    }
    assert not differences, f"The keys of '{name}' changed: {differences}"
