"""The keyboard shortcuts dialog, generated from the actions."""

from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QGridLayout, QWidget

from studio.ui.widgets import create_label

_COLUMNS = 3
_NATIVE = QKeySequence.SequenceFormat.NativeText
# The gestures that have no action, by group. A modifier in braces gets its platform-specific name.
_GESTURES = {
    "Navigation": [
        ("Wheel", "Zoom at the cursor"),
        ("Right or middle drag", "Pan"),
        ("{Shift}arrows", "Pan, with no box selected"),
    ],
    "Box": [
        ("Drag", "Draw, move or resize"),
        ("Arrows", "Move it; hold to speed up"),
        ("{Shift}arrows", "Move its right or bottom edge"),
        ("{Ctrl}arrows", "Move its left or top edge"),
        ("Esc", "Deselect"),
    ],
    "Clip": [
        ("{Shift}click", "On the timeline: select to there"),
        ("{Ctrl}click", "On the timeline: mark a track"),
        ("0, Space, X", "Apply to the selected frames"),
    ],
    "Crops": [
        ("Drag, {Shift}arrows", "Select several"),
        ("Space", "Accept the page and advance"),
        ("Double-click", "Open the image"),
    ],
}


class ShortcutsDialog(QDialog):
    def __init__(self, parent: QWidget, groups: Mapping[str, Sequence[QAction]]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Review Keys")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        sections = {title: _list_rows(commands, title) for title, commands in groups.items()}
        column_starts = _balance_columns([len(lines) + 2 for lines in sections.values()])
        layout, column, line = QGridLayout(self), 0, 0
        layout.setHorizontalSpacing(16)
        layout.setVerticalSpacing(2)
        for index, (title, lines) in enumerate(sections.items()):
            if index in column_starts:
                column, line = column + 1, 0
            layout.addWidget(create_label(title, font_scale=1.15), line, 2 * column + 1)
            for row_index, (keys, text) in enumerate([*lines, ("", " ")], line + 1):
                layout.addWidget(
                    create_label(keys, bold=True), row_index, 2 * column, Qt.AlignmentFlag.AlignRight
                )
                layout.addWidget(create_label(text), row_index, 2 * column + 1)
            line += len(lines) + 2


def _balance_columns(heights: list[int]) -> tuple[int, ...]:
    """Return the indices of the sections that start a further column, so that the tallest is shortest."""
    return min(
        combinations(range(1, len(heights)), _COLUMNS - 1),
        key=lambda starts: max(
            sum(heights[start:end]) for start, end in pairwise((0, *starts, len(heights)))
        ),
    )


def _format_shortcuts(command: QAction) -> str:
    """Return the shortcuts of `command`, separated by commas, or only the first if it has more than two.

    The platform's standard Undo bindings include rarely used keys.
    """
    keys = [key.toString(_NATIVE) for key in command.shortcuts()]
    return ", ".join(keys if len(keys) <= 2 else keys[:1])


def _list_rows(commands: Sequence[QAction], group: str) -> list[tuple[str, str]]:
    lines = [
        (
            _format_shortcuts(command),
            "&".join(part.replace("&", "") for part in command.text().split("&&")).removesuffix("…"),
        )
        for command in commands
        if command.shortcuts() and command.isVisible()
    ]
    modifiers = {name: QKeySequence(f"{name}+A").toString(_NATIVE)[:-1] for name in ("Shift", "Ctrl")}
    return lines + [(keys.format(**modifiers), text) for keys, text in _GESTURES.get(group, ())]
