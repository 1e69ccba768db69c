"""The description of an export: its JSON manifest and its Markdown dataset card."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from studio import __version__
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.formats import voc
from studio.dataset.formats.writing import ExportEntry
from studio.dataset.records import SPLITS, get_timestamp
from studio.dataset.snapshots import DatasetSnapshot

_SOFTWARE = f"SimD3 Studio {__version__}"
_IGNORED_BOX_NOTES = {
    "yolo": "are left out",
    "coco": "are marked `iscrowd`",
    "voc": "are marked `difficult`",
    "mot": "have the flag 0",
    "cvat": "have the attribute `ignored`",
}
_SOURCES_NOTE = """
Campaigns and takes are simulated, and labelled from the simulator's masks. Imported images and labels keep
their own credit and licence. A source says nothing of the classes that it is not labelled for.
"""


class SourceSummary(NamedTuple):
    name: str
    kind: str
    image_count: int
    class_names: list[str]


@dataclass(frozen=True)
class Manifest:
    """A summary of an export. `image_counts` is by split; `box_counts` is by split and then class name."""

    created: str
    options: ExportOptions
    journal_position: int
    classes: dict[int, str]
    image_counts: dict[str, int]
    box_counts: dict[str, dict[str, int]]
    sources: list[SourceSummary]
    content_hash: str
    notes: list[str]

    def count_images(self) -> int:
        return sum(self.image_counts.values())

    def count_boxes_by_class(self) -> dict[str, int]:
        return {
            name: sum(counts[name] for counts in self.box_counts.values()) for name in self.classes.values()
        }

    def to_dict(self) -> dict[str, object]:
        """Return the contents of the manifest file as a dict, without `files` and `fingerprints`."""
        return {
            "software": _SOFTWARE,
            "created": self.created,
            **self.options.to_dict(),
            **({"voc_origin": voc.PIXEL_ORIGIN} if self.options.format == "voc" else {}),
            "journal_position": self.journal_position,
            "classes": self.classes,
            "images": self.count_images(),
            "splits": self.image_counts,
            "boxes": self.count_boxes_by_class(),
            "split_boxes": self.box_counts,
            "sources": {
                source.name: {
                    "kind": source.kind,
                    "images": source.image_count,
                    "classes": source.class_names,
                }
                for source in self.sources
            },
            "content_hash": self.content_hash,
            "notes": self.notes,
        }


def build_manifest(
    snapshot: DatasetSnapshot,
    options: ExportOptions,
    classes: dict[int, str],
    entries: Sequence[ExportEntry],
    content_hash: str,
    notes: Sequence[str],
) -> Manifest:
    """Return the manifest of an export, with the image and box counts of `entries`.

    Its notes are one for each empty split, followed by `notes`.
    """
    image_counts = Counter(entry.split for entry in entries)
    box_counts = Counter(
        (entry.split, box.class_id) for entry in entries for box in entry.boxes if not box.ignored
    )
    source_counts = Counter(snapshot.sources[image.sequence_id] for image in snapshot.images)
    sources = []
    for source, image_count in source_counts.items():
        class_names = [snapshot.classes[class_id] for class_id in sorted(snapshot.source_classes[source.id])]
        sources.append(SourceSummary(source.name, source.kind, image_count, class_names))
    return Manifest(
        created=get_timestamp(),
        options=options,
        journal_position=snapshot.journal_position,
        classes=classes,
        image_counts={split: image_counts[split] for split in SPLITS},
        box_counts={
            split: {name: box_counts[split, class_id] for class_id, name in classes.items()}
            for split in SPLITS
        },
        sources=sources,
        content_hash=content_hash,
        notes=[*(f"The {split} split is empty." for split in SPLITS if not image_counts[split]), *notes],
    )


def format_dataset_card(title: str, manifest: Manifest) -> str:
    """Return the Markdown text of an export's README, which summarizes `manifest` under `title`."""
    options = manifest.options
    table: list[list[object]] = [
        ["", *SPLITS],
        ["---", *["--:"] * len(SPLITS)],
        ["Images", *manifest.image_counts.values()],
    ]
    table += [
        [_escape_markdown(f"{class_id}: {name}"), *(manifest.box_counts[split][name] for split in SPLITS)]
        for class_id, name in manifest.classes.items()
    ]
    selection = _escape_markdown(str(options.selection))
    lines = [
        f"# {_escape_markdown(title)}\n",
        f"{options.format.upper()} format, from {_SOFTWARE} on {manifest.created[:10]}.",
        f"Selection: {selection}. Ignored boxes {_IGNORED_BOX_NOTES[options.format]}.\n",
        *(f"| {' | '.join(map(str, cells))} |" for cells in table),
        "\n## Sources\n",
    ]
    for source in manifest.sources:
        name, class_names = _escape_markdown(source.name), _escape_markdown(", ".join(source.class_names))
        lines.append(f"- {name} ({source.kind}): {source.image_count:,} images labelled for {class_names}")
    return "\n".join([*lines, _SOURCES_NOTE, *(f"{note}\n" for note in manifest.notes)])


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#!&])", r"\\\1", text)
