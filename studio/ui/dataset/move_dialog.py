"""The dialog for moving a source, or some of its clips, to another split."""

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QLineEdit, QTableView, QVBoxLayout, QWidget

from studio.dataset.database.sources import Source
from studio.dataset.records import SPLITS
from studio.dataset.splits.moves import AUTOMATIC, Clip
from studio.ui.widgets import Dialog, create_combo_box, create_label, create_row

ModelIndex = QModelIndex | QPersistentModelIndex


class _ClipModel(QAbstractTableModel):
    """A table model of image counts, with one row per clip and one column per split.

    A source of still images has one row per image, so creating an item for each row would be too slow.
    """

    def __init__(self, parent: QWidget, clips: list[Clip], title: str) -> None:
        super().__init__(parent)
        self.clips, self._headings = clips, (title, *SPLITS)

    def set_clips(self, clips: list[Clip]) -> None:
        self.beginResetModel()
        self.clips = clips
        self.endResetModel()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.clips)

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return len(self._headings)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role != Qt.ItemDataRole.DisplayRole:
            return self._get_alignment(index.column(), role)
        clip = self.clips[index.row()]
        if index.column() == 0:
            return clip.name
        image_count = clip.splits[self._headings[index.column()]]
        return f"{image_count:,}" if image_count else ""

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return self._headings[section]
        return self._get_alignment(section, role)

    def _get_alignment(self, column: int, role: int) -> Qt.AlignmentFlag | None:
        horizontal_alignment = Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft
        return (
            horizontal_alignment | Qt.AlignmentFlag.AlignVCenter
            if role == Qt.ItemDataRole.TextAlignmentRole
            else None
        )


class MoveDialog(Dialog):
    submitted = Signal(str, list)  # the split, and the names of the clips or none for the whole source

    def __init__(self, parent: QWidget, source: Source, clips: list[Clip]) -> None:
        super().__init__(parent, "Move to Another Split", "Move")
        self._clips, self._noun = clips, "clip" if source.kind == "import" else "layout"
        self._model = _ClipModel(self, clips, self._noun.capitalize())
        self.filter = QLineEdit(placeholderText="Filter by name", clearButtonEnabled=True)
        self.table = QTableView(showGrid=False, wordWrap=False)
        self.table.setModel(self._model)
        self.table.setAlternatingRowColors(True)
        self.table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.setTabKeyNavigation(False)
        self.table.verticalHeader().hide()
        self.table.horizontalHeader().setHighlightSections(False)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.scope_label, self.split = create_label(), create_combo_box("Split")
        for split in SPLITS:
            self.split.addItem(split, split)
        self.split.addItem("automatic", AUTOMATIC)

        layout = QVBoxLayout(self)
        layout.addWidget(create_label(source.name, bold=True, wrap=True))
        layout.addWidget(
            create_label(f"Select {self._noun}s to move only those. Labels and review work are kept.")
        )
        layout.addWidget(self.filter)
        layout.addWidget(self.table, 1)
        layout.addLayout(create_row(self.scope_label, self.split, None))
        layout.addWidget(self.button_box)
        self.resize(40 * self.fontMetrics().height(), 28 * self.fontMetrics().height())
        self.filter.textChanged.connect(self._apply_filter)
        self.table.selectionModel().selectionChanged.connect(self._update_scope)
        self._update_scope()

    def submit(self) -> None:
        self.submitted.emit(self.split.currentData(), [clip.name for clip in self._get_selected_clips()])
        self.accept()

    def _get_selected_clips(self) -> list[Clip]:
        """Return the selected clips.

        If none is selected, return all clips that match the filter text, or an empty list if there is no
        filter.
        """
        selection = self.table.selectionModel().selection()
        ranges = map(selection.at, range(selection.count()))
        rows = sorted(
            {
                row
                for selection_range in ranges
                for row in range(selection_range.top(), selection_range.bottom() + 1)
            }
        )
        return [self._model.clips[row] for row in rows] or (self._model.clips if self.filter.text() else [])

    def _apply_filter(self, text: str) -> None:
        text = text.casefold()
        self._model.set_clips([clip for clip in self._clips if text in clip.name.casefold()])
        self._update_scope()

    def _update_scope(self) -> None:
        selected_clips = self._get_selected_clips()
        is_whole_source = not selected_clips and not self.filter.text()
        image_count = sum(
            clip.splits.total() for clip in (self._clips if is_whole_source else selected_clips)
        )
        subject_text = f"{len(selected_clips):,} {self._noun}{'s' * (len(selected_clips) != 1)}"
        images = f"{image_count:,} image{'s' * (image_count != 1)}"
        self.scope_label.setText(
            f"Move {'the whole source' if is_whole_source else subject_text} ({images}) to"
        )
        self.submit_button.setEnabled(image_count > 0)
