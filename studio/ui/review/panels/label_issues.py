"""The list of label issues by descending score, and the search controls."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRect, Qt, Signal
from PySide6.QtGui import QAction, QColor, QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTableView, QVBoxLayout, QWidget

from studio.dataset.database.id_queries import IdArray, create_empty_ids
from studio.dataset.database.project import Project
from studio.review.label_issues.findings import read_image_issues
from studio.ui.review.views.overlays import STATUS_COLOURS
from studio.ui.widgets import create_combo_box, create_row, create_tool_button, set_combo_items

_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_ENTRY = Qt.ItemDataRole.UserRole


class _LabelIssuesModel(QAbstractTableModel):
    """A table model of label issues. Rows are read on demand when painted, since there may be 100,000."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project, self.image_ids = project, create_empty_ids()

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return len(self.image_ids)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 1

    def data(self, index: _Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (_ENTRY, Qt.ItemDataRole.AccessibleTextRole):
            return None
        image_id = int(self.image_ids[index.row()])
        if not (image := self._project.find_image(image_id)):
            return None
        issues = read_image_issues(self._project, image_id)
        top_finding = issues and issues.findings[0]
        reason, score = (top_finding.reason, f"{top_finding.score:.2f}") if top_finding else ("", "")
        return (image.name.rpartition("/")[2], image.status, reason, score) if role == _ENTRY else reason


class _LabelIssueDelegate(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        if not (entry := index.data(_ENTRY)):
            return
        (name, status, reason, score), palette, metrics = entry, option.palette, option.fontMetrics
        is_selected, is_reviewed = (
            option.state & option.state.State_Selected,
            status in ("accepted", "rejected"),
        )
        painter.fillRect(option.rect, palette.highlight() if is_selected else palette.base())
        if is_reviewed:
            painter.fillRect(
                QRect(0, option.rect.top(), 4, option.rect.height()), QColor(STATUS_COLOURS[status])
            )
        area, score = option.rect.adjusted(8, 3, -6, -2), status if is_reviewed else score
        painter.setPen((palette.highlightedText() if is_selected else palette.placeholderText()).color())
        name_width = area.width() - metrics.horizontalAdvance(f"M{score}")
        painter.drawText(area, 0, metrics.elidedText(name, Qt.TextElideMode.ElideMiddle, name_width))
        painter.drawText(area, Qt.AlignmentFlag.AlignRight, score)
        if not is_selected and not is_reviewed:
            painter.setPen(palette.text().color())
        painter.drawText(area.adjusted(0, metrics.lineSpacing(), 0, 0), Qt.TextFlag.TextWordWrap, reason)


class ModelSelector:
    """Owns `combo_box`, which selects the model, if any, that the label issue search uses."""

    def __init__(self) -> None:
        self.combo_box, self._names = create_combo_box("Model"), list[str]()
        self.combo_box.setToolTip("A model also finds objects that have no label, but takes much longer.")
        self.combo_box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.show_models([])

    @property
    def model_name(self) -> str | None:
        return [None, *self._names][self.combo_box.currentIndex()]

    def show_models(self, names: list[str]) -> None:
        self._names = names
        set_combo_items(self.combo_box, ["without a model", *(f"with {name}" for name in names)])


class LabelIssuesPanel(QWidget):
    selected = Signal(int)  # a position

    def __init__(self, project: Project, search: QAction, model_selector: ModelSelector) -> None:
        super().__init__()
        self.setFixedWidth(19 * self.fontMetrics().height())
        self._entries, self.model = _LabelIssuesModel(project), model_selector.combo_box
        self.view = view = QTableView()
        view.setModel(self._entries)
        view.setItemDelegate(_LabelIssueDelegate(view))
        view.setSelectionMode(view.SelectionMode.SingleSelection)
        view.horizontalHeader().setStretchLastSection(True)
        view.verticalHeader().setDefaultSectionSize(3 * self.fontMetrics().lineSpacing() + 7)
        for header in (view.horizontalHeader(), view.verticalHeader()):
            header.hide()
        view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        view.pressed.connect(lambda index: self.selected.emit(index.row()))
        self._layout = layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(create_row(create_tool_button(search), self.model))
        layout.addWidget(view)

    def add_footer(self, widget: QWidget) -> None:
        self._layout.addWidget(widget)

    def show_queue(self, image_ids: IdArray, position: int) -> None:
        if image_ids is not self._entries.image_ids:
            self._entries.beginResetModel()
            self._entries.image_ids = image_ids
            self._entries.endResetModel()
        self.view.setCurrentIndex(self._entries.index(position, 0))
        self.view.viewport().update()
