"""The dialog that collects the options of a dataset export."""

from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from studio.dataset.database import selection
from studio.dataset.database.project import Project
from studio.dataset.exporting.contents import MIN_CROP_PX, VIDEO_FORMATS, ExportOptions
from studio.dataset.exporting.export import FORMATS
from studio.ui.directories import parse_directory_field
from studio.ui.filters import SelectionFilters
from studio.ui.widgets import Dialog, create_combo_box, create_label, create_push_button, create_row

_FILTER_FIELDS = (
    "sources",
    "subsets",
    "environments",
    "weathers",
    "classes",
    "payloads",
    "splits",
    "statuses",
)


def read_filter_choices(project: Project) -> dict[str, list[str]]:
    return {field: selection.list_choices(project.db, field) for field in _FILTER_FIELDS}


class ExportDialog(Dialog):
    submitted = Signal(object, object)  # the output directory and the `ExportOptions`

    def __init__(self, parent: QWidget, project: Project, choices: Mapping[str, list[str]]) -> None:
        super().__init__(parent, "Export", "Export")
        self._exports_directory = project.directory / "exports"
        self.format_combo = create_combo_box("Format", [name.upper() for name in FORMATS])
        self.directory_edit = QLineEdit()
        self.filters = SelectionFilters(project, _FILTER_FIELDS, column_count=4)
        self.filters.set_choices(choices)
        self.drone_only_checkbox = QCheckBox("Drone-only: images with a drone, and no other labels")
        self.payload_class_checkbox = QCheckBox("Give drones with a payload a class of their own")
        self.keep_partial_checkbox = QCheckBox("Keep images of sources that do not label every class")
        self.crop_checkbox = QCheckBox("Export unscaled crops around the labels")
        self.crop_size_spin = QSpinBox(suffix=" px")
        self.crop_size_spin.setRange(MIN_CROP_PX, 8192)
        self.crop_size_spin.setValue(640)
        self.mix_checkbox = QCheckBox("Mix the train split to")
        self.real_percentage_spin = QSpinBox(suffix=" % imported", maximum=100, value=50)
        self.seed_spin = QSpinBox(maximum=2**31 - 1)
        self.link_checkbox = QCheckBox("Link to the images instead of copying them")
        self._build_layout()

        self.accepted.connect(self._emit_options)
        for signal in (
            self.format_combo.currentTextChanged,
            self.crop_checkbox.toggled,
            self.mix_checkbox.toggled,
            self.drone_only_checkbox.toggled,
        ):
            signal.connect(self._update_controls)
        self._update_controls()
        self.format_combo.setFocus()

    def _build_layout(self) -> None:
        form = QFormLayout(self)
        form.addRow("Format", create_row(self.format_combo, None))
        form.addRow(
            "Folder", create_row(self.directory_edit, create_push_button("Browse…", self._browse_directory))
        )
        form.addRow("Images", self.filters)
        form.addRow("Classes", self.drone_only_checkbox)
        form.addRow("", self.payload_class_checkbox)
        form.addRow("", self.keep_partial_checkbox)
        form.addRow("Options", create_row(self.crop_checkbox, self.crop_size_spin, None))
        form.addRow("", create_row(self.mix_checkbox, self.real_percentage_spin, None))
        form.addRow("", self.link_checkbox)
        form.addRow("Seed", create_row(self.seed_spin, None))
        form.addRow(
            create_label(
                "Corrected labels are exported. Rejected, flagged and unlabelled images are left out."
            )
        )
        form.addRow(self.button_box)

    def _update_controls(self) -> None:
        self.directory_edit.setPlaceholderText(
            str(self._exports_directory / self.format_combo.currentText().lower())
        )
        self.crop_checkbox.setEnabled(self.format_combo.currentText().lower() not in VIDEO_FORMATS)
        if not self.crop_checkbox.isEnabled():
            self.crop_checkbox.setChecked(False)
        self.crop_size_spin.setEnabled(self.crop_checkbox.isChecked())
        self.real_percentage_spin.setEnabled(self.mix_checkbox.isChecked())
        self.seed_spin.setEnabled(self.crop_checkbox.isChecked() or self.mix_checkbox.isChecked())
        self.keep_partial_checkbox.setEnabled(
            self.format_combo.currentText() != "COCO" and not self.drone_only_checkbox.isChecked()
        )
        self.link_checkbox.setEnabled(not self.crop_checkbox.isChecked())

    def _browse_directory(self) -> None:
        initial_directory = str(self._exports_directory.parent)
        if directory := QFileDialog.getExistingDirectory(
            self, "Export to an Empty Folder", initial_directory
        ):
            self.directory_edit.setText(directory)

    def _emit_options(self) -> None:
        options = ExportOptions(
            format=self.format_combo.currentText().lower(),
            selection=self.filters.get_selection(),
            link=self.link_checkbox.isChecked() and not self.crop_checkbox.isChecked(),
            drone_only=self.drone_only_checkbox.isChecked(),
            payload_class=self.payload_class_checkbox.isChecked(),
            crop_px=self.crop_size_spin.value() if self.crop_checkbox.isChecked() else None,
            real_share=self.real_percentage_spin.value() / 100 if self.mix_checkbox.isChecked() else None,
            keep_partial=self.keep_partial_checkbox.isChecked(),
            seed=self.seed_spin.value(),
        )
        self.submitted.emit(parse_directory_field(self.directory_edit, self._exports_directory), options)
