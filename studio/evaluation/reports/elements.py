"""The elements of a report: tables, charts, galleries and threshold sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from studio.evaluation.metrics.errors import DetectionError
from studio.evaluation.metrics.slices import SliceKey

Points = tuple[Sequence[float], Sequence[float]]


@dataclass(frozen=True)
class Table:
    """A table of strings. The first `text_column_count` columns are text, and the others are numeric.

    In a table of slices, `slice_keys` identifies each row.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int = 1
    slice_keys: Sequence[SliceKey] = ()


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: Points
    markers: Points = ((), ())


@dataclass(frozen=True)
class Chart:
    """A line chart whose y axis runs from 0 to 1, and whose x axis runs from 0 to `x_max`."""

    title: str
    x_label: str
    lines: Sequence[Line]
    x_max: float = 1


@dataclass(frozen=True)
class Tile:
    jpeg: bytes
    caption: str
    error: DetectionError


@dataclass(frozen=True)
class Gallery:
    """Image tiles, which are shown side by side in groups of `group_size`."""

    title: str
    tiles: Sequence[Tile]
    group_size: int = 1


@dataclass(frozen=True)
class ThresholdSweep:
    """Charts and tables by confidence threshold. Those of `selected_threshold` are shown initially."""

    title: str
    steps: dict[float, Sequence[Chart | Table]]
    selected_threshold: float


Section = Table | Chart | Gallery | ThresholdSweep


@dataclass(frozen=True)
class Report:
    title: str
    sections: Sequence[Section]
    notes: Sequence[str] = field(default_factory=list)

    def list_visible_elements(self) -> list[Table | Chart | Gallery]:
        """Return the sections, with each threshold sweep replaced by its selected elements."""
        return [
            element
            for section in self.sections
            for element in (
                section.steps[section.selected_threshold]
                if isinstance(section, ThresholdSweep)
                else [section]
            )
        ]

    def to_text(self) -> str:
        """Format the tables and notes for a terminal."""
        tables = [
            _format_table(table)
            for table in self.list_visible_elements()
            if isinstance(table, Table) and table.rows
        ]
        return "\n\n".join([*tables, *filter(None, ["\n".join(self.notes)])])


def _format_table(table: Table) -> str:
    rows = [table.headings, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(width) if column < table.text_column_count else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
    return "\n".join([table.title, *lines])
