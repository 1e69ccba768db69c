"""The result of an import."""

from dataclasses import dataclass, field

from studio.dataset.formats.parsing import ImportProblem

MAX_LISTED_PROBLEMS = 40


@dataclass
class ImportReport:
    """The counts, problems and notes of one import.

    `images` and `boxes` count the added rows. `identical` lists the image names in each group of duplicates.
    """

    source: str
    formats: list[str]
    mapping: dict[str, str]
    images: int = 0
    boxes: dict[str, int] = field(default_factory=dict)
    background: int = 0
    unlabelled: int = 0
    flagged: int = 0
    already_present: int = 0
    relabelled: int = 0
    replaced: int = 0
    identical: list[list[str]] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, object]:
        """Return the report as the JSON-serializable dict that `--json` prints."""
        return {
            "source": self.source,
            "formats": self.formats,
            "mapping": self.mapping,
            "images": self.images,
            "boxes": self.boxes,
            "background": self.background,
            "unlabelled": self.unlabelled,
            "flagged": self.flagged,
            "already_present": self.already_present,
            "relabelled": self.relabelled,
            "replaced": self.replaced,
            "identical": self.identical,
            "problems": [problem.to_dict() for problem in self.problems],
            "notes": self.notes,
        }

    @property
    def summary(self) -> str:
        formats = " and ".join(self.formats) or "no labels"
        lines = [f"Imported {self.images:,} images ({formats}) as {self.source}."]
        if self.boxes:
            lines.append(
                "Boxes: " + ", ".join(f"{name} {count:,}" for name, count in self.boxes.items()) + "."
            )
        if renamed_classes := [
            f"{dataset_name} as {project_name}"
            for dataset_name, project_name in self.mapping.items()
            if dataset_name != project_name
        ]:
            lines.append(f"Classes: {', '.join(renamed_classes)}.")
        counts = {
            "Background": self.background,
            "Not yet labelled": self.unlabelled,
            "Waiting for review": self.flagged,
            "Already here": self.already_present,
            "Relabelled from the dataset": self.relabelled,
            "Updated from edited files": self.replaced,
        }
        if any(counts.values()):
            lines.append(" ".join(f"{name}: {count:,}." for name, count in counts.items() if count))
        lines += [*self.notes, *map(str, self.problems[:MAX_LISTED_PROBLEMS])]
        if (unlisted_count := len(self.problems) - MAX_LISTED_PROBLEMS) > 0:
            lines.append(f"There are {unlisted_count:,} more problems; --json lists them all.")
        return "\n".join(lines)
