"""The dialogs that collect options for pre-labelling and for handing images over to another reviewer."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QFormLayout, QLineEdit, QSpinBox, QWidget

from studio.dataset.database.selection import Selection
from studio.ui.directories import parse_directory_field
from studio.ui.widgets import Dialog, create_combo_box, create_label, create_push_button, create_row


class PrelabelDialog(Dialog):
    def __init__(self, parent: QWidget, models: list[str], selection: Selection) -> None:
        super().__init__(parent, "Pre-label", "Propose boxes")
        self.model = create_combo_box("Model", models)
        self.confidence = QSpinBox(suffix=" %", maximum=99)
        self.confidence.setSpecialValueText("the model's thresholds")
        form = QFormLayout(self)
        form.addRow(
            "Images",
            create_label("The unlabelled ones" + f" among: {selection}" * (selection != Selection())),
        )
        form.addRow("Model", self.model)
        form.addRow("Confidence threshold", self.confidence)
        form.addRow(
            create_label("You can review while it runs. A proposal is not a label until you accept it.")
        )
        form.addRow(self.button_box)


class HandoverDialog(Dialog):
    def __init__(
        self, parent: QWidget, project_directory: Path, selection: Selection, image_count: int
    ) -> None:
        super().__init__(parent, "Hand Over", "Hand over")
        self._project_directory = project_directory
        self.annotator, self.directory_field = QLineEdit(placeholderText="their login name"), QLineEdit()
        self.directory_field.setMinimumWidth(24 * self.fontMetrics().height())
        form = QFormLayout(self)
        form.addRow("Images", create_label(f"{image_count:,} ({selection})"))
        form.addRow("Annotator", self.annotator)
        form.addRow(
            "New directory",
            create_row(self.directory_field, create_push_button("Browse…", self._select_directory)),
        )
        form.addRow(
            create_label("They open that directory as a project. When it comes back, choose Merge Hand-over.")
        )
        form.addRow(self.button_box)
        self.annotator.textChanged.connect(self._update_placeholder)
        self._update_placeholder()
        self.annotator.setFocus()

    @property
    def output_directory(self) -> Path:
        return parse_directory_field(self.directory_field, self._project_directory.parent)

    def _update_placeholder(self) -> None:
        name = "".join(
            character for character in self.annotator.text() if character.isalnum() or character in " -"
        ).strip()
        self.directory_field.setPlaceholderText(
            f"{self._project_directory} {f'for {name}' if name else 'hand-over'}"
        )

    def _select_directory(self) -> None:
        directory, _ = QFileDialog.getSaveFileName(
            self, "Name the Hand-over's Directory", str(self.output_directory)
        )
        if directory:
            self.directory_field.setText(directory)
