"""The controls that edit a run's confidence thresholds."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QWidget

from studio.dataset.database.project import Project
from studio.evaluation.calibration import reset_thresholds, set_thresholds
from studio.jobs import Job
from studio.models.registry import find_model
from studio.models.thresholds import Thresholds
from studio.ui.tasks import TaskBar
from studio.ui.value_formats import NumberFormat
from studio.ui.widgets import (
    ValueSlider,
    create_combo_box,
    create_label,
    create_push_button,
    create_row,
    set_combo_items,
)

SAVE_DELAY_MS = 400


class ThresholdEditor(QWidget):
    """An editor for the per-class confidence thresholds of a run.

    Changes are saved after `SAVE_DELAY_MS` without input. Save tasks run one at a time, so that the latest
    change is written last.
    """

    changed = Signal()

    def __init__(self, tasks: TaskBar) -> None:
        super().__init__()
        self._tasks, self._run_name, self._is_saving = tasks, "", False
        self._pending_changes: dict[str, dict[str, float]] = {}  # by run name; empty for a reset
        self.thresholds = Thresholds()
        self.class_combo = create_combo_box("Class")
        self.value_slider = ValueSlider(0.01, 0.99, 0.01, NumberFormat(decimals=3))
        self.value_slider.set_accessible_name("Confidence threshold")
        self.value_slider.setToolTip(
            "Stored with the run, for its metrics, detection, pre-labelling and ONNX"
        )
        self.reset_button = create_push_button("Reset", self._reset_thresholds)
        self.reset_button.setToolTip("Use the thresholds with the best F1 on all the validation images")
        self.setLayout(
            layout := create_row(
                create_label("Threshold"), self.class_combo, self.value_slider, self.reset_button
            )
        )
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretch(2, 1)
        self._save_timer = QTimer(self, singleShot=True, interval=SAVE_DELAY_MS)
        self._save_timer.timeout.connect(self._save_next)
        self.class_combo.activated.connect(lambda: self._show_value())
        self.value_slider.changed.connect(self._change_threshold)

    def show_thresholds(self, run_name: str, thresholds: Thresholds, class_names: Iterable[str]) -> None:
        """Display `thresholds` for the run `run_name`, unless that run is shown and has unsaved changes."""
        if run_name != self._run_name or not (self._pending_changes or self._is_saving):
            self._run_name, self.thresholds = run_name, thresholds
            set_combo_items(self.class_combo, list(dict.fromkeys(class_names)))
            self._show_value()

    def hideEvent(self, event: QHideEvent) -> None:
        self._save_next()

    def _show_value(self) -> None:
        self.value_slider.set_value(self.thresholds.get_threshold(self.class_combo.currentText()))

    def _change_threshold(self, value: float) -> None:
        threshold_update = {self.class_combo.currentText(): value}
        self._pending_changes.setdefault(self._run_name, {}).update(threshold_update)
        self.thresholds = self.thresholds.update(threshold_update, "user")
        self._save_timer.start()
        self.changed.emit()

    def _reset_thresholds(self) -> None:
        self._pending_changes[self._run_name] = {}
        self._save_next()

    def _save_next(self) -> None:
        if self._is_saving or not self._pending_changes:
            return
        self._is_saving, (run_name, changes) = True, self._pending_changes.popitem()

        def save_thresholds(project: Project, job: Job) -> Thresholds:
            model = find_model(project, run_name)
            if changes:
                return set_thresholds(project, model, changes, job)
            return reset_thresholds(project, model, job)

        self._tasks.start(save_thresholds, partial(self._show_saved, run_name), self._end_save)

    def _end_save(self) -> None:
        self._is_saving = False
        self._save_next()

    def _show_saved(self, run_name: str, thresholds: Thresholds) -> None:
        self._tasks.message_posted.emit(f"Saved the thresholds of {run_name}: {thresholds}")
        if run_name == self._run_name and not self._is_saving:
            self.thresholds = thresholds
            self._show_value()
            self.changed.emit()
