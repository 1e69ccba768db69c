"""The panel with an adaptation's footage, its steps, and the buttons that stop, resume and delete it."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QVBoxLayout, QWidget

from studio.inference.streams.sources import is_url
from studio.ui.detect.adaptation.controller import AdaptationController
from studio.ui.messages import request_confirmation
from studio.ui.widgets import create_combo_box, create_label, create_push_button, create_row, set_combo_items
from studio.workflows.adaptation.records import Adaptation, Step

WIDTH_LINES, MAX_LISTED_VIDEO_COUNT = 19, 4


def count_completed_steps(adaptation: Adaptation | None, running_step: Step | None) -> int:
    """Return the number of steps that are known to be complete."""
    if running_step:
        return [*Step].index(running_step)
    if not (adaptation and adaptation.view):
        return 0
    return (
        len(Step) if adaptation.is_finished else 2 if adaptation.doubtful_tracks or adaptation.report else 1
    )


class StatusPanel(QWidget):
    def __init__(self, controller: AdaptationController, is_writable: bool) -> None:
        super().__init__()
        self._controller, self._is_writable = controller, is_writable
        self.setFixedWidth(WIDTH_LINES * self.fontMetrics().height())
        self.adaptation_combo = create_combo_box("Adaptation")
        self.adaptation_combo.setPlaceholderText("New adaptation")
        self.adaptation_combo.textActivated.connect(controller.select_adaptation)
        self.footage_label, self.message_label = create_label(), create_label(wrap=True)
        self.footage_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.resume_button = create_push_button("", controller.resume)
        self.stop_button = create_push_button("Stop", controller.stop)
        self.delete_button = create_push_button("Delete…", self._confirm_deletion)
        self.step_labels = {step: (create_label(), create_label(step.value, wrap=True)) for step in Step}
        step_layout = QGridLayout()
        step_layout.setColumnStretch(1, 1)
        step_layout.setColumnMinimumWidth(0, self.fontMetrics().height())
        for row, (mark_label, title_label) in enumerate(self.step_labels.values()):
            step_layout.addWidget(mark_label, row, 0, Qt.AlignmentFlag.AlignTop)
            step_layout.addWidget(title_label, row, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 6, 0)
        layout.setSpacing(10)
        layout.addWidget(self.adaptation_combo)
        layout.addWidget(self.footage_label)
        layout.addLayout(step_layout)
        layout.addWidget(self.message_label)
        layout.addLayout(create_row(self.resume_button, self.stop_button, None))
        layout.addStretch()
        layout.addLayout(create_row(self.delete_button, None))

    def show_state(self) -> None:
        controller = self._controller
        adaptation, task = controller.adaptation, controller.task
        set_combo_items(self.adaptation_combo, list(controller.listing.names))
        if not self.adaptation_combo.view().isVisible():
            self.adaptation_combo.setCurrentIndex(
                controller.listing.names.index(adaptation.name) if adaptation else -1
            )
        self.adaptation_combo.setEnabled(not task and bool(controller.listing.names))
        self._show_footage(adaptation.video_names if adaptation else controller.footage_names)
        completed_count = count_completed_steps(adaptation, controller.step)
        for index, (step, (mark_label, title_label)) in enumerate(self.step_labels.items()):
            mark_label.setText("✓" if index < completed_count else "▶" if step == controller.step else "")
            title_label.setEnabled(index < completed_count or step == controller.step)
        message, resume_text = self._describe_state()
        self.message_label.setText(message)
        self.resume_button.setText(resume_text)
        self.resume_button.setVisible(bool(resume_text) and self._is_writable)
        self.stop_button.setVisible(bool(task and not task.job.is_stopping))
        self.delete_button.setEnabled(bool(adaptation and not task and self._is_writable))

    def _show_footage(self, names: tuple[str, ...]) -> None:
        lines = [
            self.fontMetrics().elidedText(
                name if is_url(name) else Path(name).name, Qt.TextElideMode.ElideMiddle, self.width() - 8
            )
            for name in names[:MAX_LISTED_VIDEO_COUNT]
        ]
        if len(names) > len(lines):
            lines.append(f"and {len(names) - len(lines):,} more")
        self.footage_label.setText("\n".join(lines))

    def _describe_state(self) -> tuple[str, str]:
        """Return a message, and the text of `resume_button`, which is empty if there is nothing to run."""
        controller, adaptation = self._controller, self._controller.adaptation
        if task := controller.task:
            if task.job.is_stopping:
                return "Stopping…", ""
            if controller.has_late_corrections:
                return "This run started without your latest corrections.", "Apply them now"
            return "No input is needed. You can use the other tabs, or stop and resume later.", ""
        if not adaptation:
            return "", ""
        if adaptation.is_outdated:
            return "The result does not include your latest corrections.", "Adapt again"
        if not adaptation.report:
            return "This adaptation is unfinished. Its completed work is kept.", "Resume"
        if any(not track.verdict for track in adaptation.doubtful_tracks):
            return "Confirm the doubtful tracks and adapt again, to train on them too.", ""
        return "", ""

    def _confirm_deletion(self) -> None:
        if adaptation := self._controller.adaptation:
            request_confirmation(
                self,
                f"Delete {adaptation.name}, with your corrections and any recording of a stream? "
                "Its models and images stay in the project.",
                "Delete",
                lambda: self._controller.delete_adaptation(adaptation.name),
            )
