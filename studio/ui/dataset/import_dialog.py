"""The dialog that previews a scanned dataset and collects its import options."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QTransform
from PySide6.QtWidgets import (
    QCheckBox,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from studio.dataset.class_mapping import EXCLUDED_CLASS, suggest_mapping
from studio.dataset.importing.options import AUTOMATIC_SPLITS, DECLARED_SPLITS, ImportOptions
from studio.dataset.importing.preview import PreviewImage
from studio.dataset.importing.scan import DatasetScan
from studio.dataset.media.video import DEFAULT_STRIDE
from studio.dataset.records import SPLITS, Box
from studio.ui.painting import BACKGROUND_COLOUR, draw_box, to_qimage, to_qrect
from studio.ui.widgets import Dialog, TextTable, create_combo_box, create_label, create_row

MAX_LISTED_PROBLEMS = 500
_EXCLUDED_CLASS_TEXT = "(leave out)"
_SPLIT_CHOICES = {
    "Keep the dataset's own": DECLARED_SPLITS,
    "Assign by clip": AUTOMATIC_SPLITS,
    **{f"All {split}": split for split in SPLITS},
}


class _PreviewWidget(QWidget):
    def __init__(self, preview: PreviewImage, class_names: list[str]) -> None:
        super().__init__()
        self._preview, self._class_names, self._image = preview, class_names, to_qimage(preview.thumbnail)
        self.setMinimumHeight(12 * self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        image_rect = QRectF(
            0, 0, *self._image.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio).toTuple()
        )
        image_rect.moveCenter(QRectF(self.rect()).center())
        scale = image_rect.width() / self._preview.original_width
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), BACKGROUND_COLOUR)
            painter.setClipRect(self.rect())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(image_rect, self._image)
            for parsed_box in self._preview.boxes:
                box_rect = QTransform(scale, 0, 0, scale, image_rect.x(), image_rect.y()).mapRect(
                    to_qrect(parsed_box.corners)
                )
                box = Box(
                    self._class_names.index(parsed_box.class_name),
                    *parsed_box.corners,
                    ignored=parsed_box.ignored,
                )
                draw_box(painter, box, box_rect, parsed_box.class_name)


class ImportDialog(Dialog):
    submitted = Signal(object)

    def __init__(
        self,
        parent: QWidget,
        scan: DatasetScan,
        previews: Sequence[PreviewImage],
        classes: list[str],
        previous: ImportOptions,
    ) -> None:
        super().__init__(parent, f"Import {scan.source.name}", "Import")
        self.resize(70 * self.fontMetrics().height(), 36 * self.fontMetrics().height())
        self.summary_label = create_label(scan.summary, wrap=True)
        self.name = QLineEdit(placeholderText=previous.name or scan.default_name)
        self.split = create_combo_box("Splits", _SPLIT_CHOICES)
        self.split.setCurrentIndex([*_SPLIT_CHOICES.values()].index(previous.split or DECLARED_SPLITS))
        self.missing = create_combo_box("No label file", ["unlabelled", "background"])
        self.missing.setCurrentText(previous.missing or scan.missing_label_policy)
        self.stride = QSpinBox(prefix="every ", suffix=" frames", minimum=1, maximum=100_000)
        self.stride.setValue(previous.stride or DEFAULT_STRIDE)
        self.frame_count_label = create_label(scan.describe_videos(self.stride.value()), wrap=True)
        self.stride.valueChanged.connect(
            lambda stride: self.frame_count_label.setText(scan.describe_videos(stride))
        )
        self.link = QCheckBox("Link to the images instead of copying them")
        self.link.setEnabled(not scan.is_archive)
        self.link.setChecked(bool(previous.link) and not scan.is_archive)
        self._initial_options = self._read_options()
        self.hint_label = create_label(wrap=True)
        self._build_layout(scan, previews, self._create_class_table(scan, classes, previous.mapping))
        self.accepted.connect(lambda: self.submitted.emit(self._build_options()))
        self._validate_mapping()
        self.name.setFocus()

    def _create_class_table(
        self, scan: DatasetScan, classes: list[str], previous_mapping: Mapping[str, str]
    ) -> TextTable:
        table = TextTable(["Class in the dataset", "Boxes", "Project class"], text_column_count=3)
        mapping = {**suggest_mapping(scan.box_counts, classes), **previous_mapping}
        table.set_rows([name, f"{box_count:,}", " " * 40] for name, box_count in scan.box_counts.items())
        self.class_combo_boxes = {}
        for index, name in enumerate(scan.box_counts):
            combo_box = self.class_combo_boxes[name] = create_combo_box(
                f"Class for {name}", [*classes[:100], _EXCLUDED_CLASS_TEXT]
            )
            combo_box.setEditable(True)
            combo_box.setCurrentText(
                _EXCLUDED_CLASS_TEXT if mapping[name] == EXCLUDED_CLASS else mapping[name]
            )
            combo_box.currentTextChanged.connect(self._validate_mapping)
            table.setIndexWidget(table.model().index(index, 2), combo_box)
        table.setVisible(bool(scan.box_counts))
        return table

    def _build_layout(
        self, scan: DatasetScan, previews: Sequence[PreviewImage], class_table: TextTable
    ) -> None:
        form = QFormLayout()
        form.addRow("Name", self.name)
        form.addRow("Splits", self.split)
        form.addRow("Images with no label", self.missing)
        form.addRow("Videos", self.stride)
        form.addRow("", self.frame_count_label)
        form.addRow(self.link)
        form.setRowVisible(self.missing, bool(scan.formats) and scan.has_missing_labels)
        form.setRowVisible(self.stride, bool(scan.videos))
        form.setRowVisible(self.frame_count_label, bool(scan.videos))
        form.setRowVisible(self.link, bool(scan.images))
        layout = QVBoxLayout(self)
        layout.addWidget(self.summary_label)
        layout.addLayout(
            create_row(*(_PreviewWidget(preview, list(scan.box_counts)) for preview in previews)), 3
        )
        layout.addLayout(create_row(class_table, form), 2)
        lines = [*scan.notes, *map(str, scan.problems[:MAX_LISTED_PROBLEMS])]
        if (unlisted_count := len(scan.problems) - MAX_LISTED_PROBLEMS) > 0:
            lines.append(f"There are {unlisted_count:,} more problems.")
        self.problem_list = QPlainTextEdit("\n".join(lines), readOnly=True)
        layout.addWidget(self.problem_list, 1)
        self.problem_list.setVisible(bool(lines))
        layout.addLayout(create_row(self.hint_label, self.button_box))

    def _validate_mapping(self) -> None:
        unmapped_names = [
            name for name, combo_box in self.class_combo_boxes.items() if not combo_box.currentText().strip()
        ]
        self.hint_label.setText(
            f"Class {unmapped_names[0]} has no name in the dataset. Select one above."
            if unmapped_names
            else ""
        )
        self.submit_button.setEnabled(not unmapped_names)

    def _build_options(self) -> ImportOptions:
        mapping = {
            name: combo_box.currentText().replace(_EXCLUDED_CLASS_TEXT, EXCLUDED_CLASS)
            for name, combo_box in self.class_combo_boxes.items()
        }
        # Only changed options are stored, so that the others keep their dataset-dependent defaults.
        changed_options = dict(self._read_options().items() - self._initial_options.items())
        return ImportOptions(self.name.text().strip() or None, mapping=mapping, **changed_options)

    def _read_options(self) -> dict[str, Any]:
        return {
            "split": _SPLIT_CHOICES[self.split.currentText()],
            "link": self.link.isChecked(),
            "missing": self.missing.currentText(),
            "stride": self.stride.value(),
        }
