"""The dialog that adds a custom airframe, payload or backdrop."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QGridLayout,
    QLineEdit,
    QWidget,
)

from studio.capture.builtin.actors import model_files
from studio.capture.builtin.actors.model_preview import VIEW_ANGLES_DEG, render_model_views
from studio.capture.custom_assets import DEFAULT_SIZES_M, add_backdrop, add_model
from studio.dataset.database.project import Project
from studio.dataset.media.images import ImageArray
from studio.dataset.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from studio.errors import StudioError
from studio.jobs import Job
from studio.ui.painting import to_qimage
from studio.ui.tasks import TaskBar
from studio.ui.widgets import Dialog, create_combo_box, create_label, create_push_button, create_row

_MAX_SHOWN_WARNINGS = 3
_KINDS_BY_TEXT = {
    "Airframe": "drone",
    "Payload": "payload",
    "Photographs, a video or a 360° panorama of a site": "backdrop",
}


class _PreviewRequest(NamedTuple):
    path: Path
    up_axis: str | None
    is_flat: bool


class _Preview(NamedTuple):
    """The `views` of a model, and its warnings. If the model cannot be read, `message` is the error."""

    request: _PreviewRequest
    views: list[ImageArray]
    message: str


def _create_preview(request: _PreviewRequest, side_px: int) -> _Preview:
    try:
        mesh, warnings = model_files.load_model(*request)
    except StudioError as error:
        return _Preview(request, [], str(error))
    return _Preview(request, render_model_views(mesh, side_px), "\n".join(warnings[:_MAX_SHOWN_WARNINGS]))


def _create_name_filter(description: str, suffixes: Iterable[str]) -> str:
    # Some platforms' file dialogs match case, and cameras write suffixes in upper case.
    return f"{description} ({' '.join(f'*{suffix} *{suffix.upper()}' for suffix in sorted(suffixes))})"


class CustomAssetDialog(Dialog):
    """A dialog that adds a custom asset.

    It stays open until the asset's files have been read, so that a validation error does not discard the
    input.
    """

    asset_added = Signal(str, str)  # the asset's kind and name

    def __init__(self, parent: QWidget, tasks: TaskBar) -> None:
        super().__init__(parent, "Add Your Own", "Add")
        self.setMinimumWidth(36 * self.fontMetrics().height())
        self._tasks, self._paths = tasks, list[Path]()
        self.kind = create_combo_box("Kind", _KINDS_BY_TEXT)
        self.up_axis = create_combo_box("Upward axis", ["automatic", "x", "y", "z"])
        self.name = QLineEdit()
        self._path_label = create_label()
        self.carries_payloads = QCheckBox("It carries payloads")
        self.size_m = QDoubleSpinBox(minimum=0.02, maximum=30, singleStep=0.05, suffix=" m")
        self._browse_button = create_push_button("Browse…", self._browse_for_files)
        self.view_labels = [create_label() for _ in VIEW_ANGLES_DEG]
        self.preview_message = create_label(wrap=True)
        self._view_side_px = 11 * self.fontMetrics().height()
        self._views_layout = QGridLayout()
        for column, (label, caption) in enumerate(zip(self.view_labels, VIEW_ANGLES_DEG, strict=True)):
            label.setFixedSize(self._view_side_px, self._view_side_px)
            self._views_layout.addWidget(label, 0, column)
            self._views_layout.addWidget(create_label(caption), 1, column, Qt.AlignmentFlag.AlignHCenter)
        self._form = QFormLayout(self)
        self._form.addRow("Kind", self.kind)
        self._form.addRow("File", create_row(self._path_label, None, self._browse_button))
        self._form.addRow("Name", self.name)
        self._form.addRow("Longest side", self.size_m)
        self._form.addRow("Upward axis", self.up_axis)
        self._form.addRow("", self.carries_payloads)
        self._form.addRow(self._views_layout)
        self._form.addRow(self.preview_message)
        self._form.addRow(self.button_box)
        self.up_axis.currentIndexChanged.connect(self._start_preview)
        self.kind.currentIndexChanged.connect(self._update_visible_fields)
        self._update_visible_fields()

    def set_paths(self, paths: list[Path]) -> None:
        self._paths = paths
        self._path_label.setText(
            f"{len(paths)} files" if len(paths) > 1 else paths[0].name[-50:] if paths else "None selected"
        )
        self.name.setText(paths[0].stem if paths else "")
        self._start_preview()

    def _get_preview_request(self) -> _PreviewRequest | None:
        if not self._paths or (kind := _KINDS_BY_TEXT[self.kind.currentText()]) == "backdrop":
            return None
        return _PreviewRequest(self._paths[0], self._get_up_axis(), kind == "drone")

    def _get_up_axis(self) -> str | None:
        return self.up_axis.currentText() if self.up_axis.currentIndex() else None

    def _start_preview(self) -> None:
        """Read and render the selected model on a thread. It can be added once it is shown."""
        request = self._get_preview_request()
        self.submit_button.setEnabled(bool(self._paths) and not request)
        self._show_views([], "Reading the model…" if request else "")
        if request:
            side_px = round(self._view_side_px * self.devicePixelRatioF())

            def create_preview(_: Project, job: Job) -> _Preview:
                job.report_progress("Reading the model")
                return _create_preview(request, side_px)

            self._tasks.start(create_preview, self._show_preview)

    def _show_preview(self, preview: _Preview) -> None:
        if preview.request == self._get_preview_request():
            self._show_views(preview.views, preview.message)
            self.submit_button.setEnabled(bool(preview.views) and self.kind.isEnabled())

    def _show_views(self, views: list[ImageArray], message: str) -> None:
        for label, view in zip(self.view_labels, views, strict=False):
            pixmap = QPixmap.fromImage(to_qimage(view))
            pixmap.setDevicePixelRatio(self.devicePixelRatioF())
            label.setPixmap(pixmap)
        self.preview_message.setText(message)
        self._form.setRowVisible(self._views_layout, bool(views))
        self._form.setRowVisible(self.preview_message, bool(message))
        self.adjustSize()

    def submit(self) -> None:
        kind: Any = _KINDS_BY_TEXT[self.kind.currentText()]
        paths = self._paths
        name = self.name.text()
        size_m = self.size_m.value()
        carries_payloads = self.carries_payloads.isChecked()
        up_axis = self._get_up_axis()

        def add_asset(project: Project, job: Job) -> str:
            job.report_progress("Adding")
            if kind == "backdrop":
                return add_backdrop(project, paths, name, job=job)
            return add_model(project, kind, paths[0], name, size_m, up_axis, carries_payloads, job)

        def handle_success(asset_name: str) -> None:
            self._tasks.message_posted.emit(f"Added {asset_name}. Plans now use it too.")
            self.asset_added.emit(kind, asset_name)
            self.accept()

        self._set_busy(True)
        self._add_task = self._tasks.start(add_asset, handle_success, lambda: self._set_busy(False))

    def reject(self) -> None:
        """Stop the task that adds the asset if it is running; otherwise close the dialog.

        This modal dialog blocks the task's own Stop button.
        """
        if self.kind.isEnabled():
            super().reject()
        else:
            self._add_task.stop()

    def _set_busy(self, is_busy: bool) -> None:
        for widget in (
            self.kind,
            self._browse_button,
            self.name,
            self.size_m,
            self.up_axis,
            self.carries_payloads,
            self.submit_button,
        ):
            widget.setEnabled(not is_busy)

    def _update_visible_fields(self) -> None:
        kind = _KINDS_BY_TEXT[self.kind.currentText()]
        self._form.setRowVisible(self.size_m, kind != "backdrop")
        self._form.setRowVisible(self.up_axis, kind != "backdrop")
        self._form.setRowVisible(self.carries_payloads, kind == "drone")
        self.size_m.setValue(DEFAULT_SIZES_M.get(kind, 0))
        self.set_paths([])

    def _browse_for_files(self) -> None:
        if _KINDS_BY_TEXT[self.kind.currentText()] == "backdrop":
            name_filter = _create_name_filter("Photographs and videos", IMAGE_SUFFIXES | VIDEO_SUFFIXES)
            paths = QFileDialog.getOpenFileNames(self, "Select Photographs or Videos", filter=name_filter)[0]
        else:
            name_filter = _create_name_filter("Models", model_files.MODEL_SUFFIXES)
            paths = [QFileDialog.getOpenFileName(self, "Select a Model", filter=name_filter)[0]]
        if any(paths):
            self.set_paths([Path(path) for path in paths])
