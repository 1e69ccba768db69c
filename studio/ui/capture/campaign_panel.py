"""The panel that runs a campaign and shows its progress."""

from dataclasses import replace

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QGroupBox, QProgressBar

from studio.capture.campaigns.campaign import CampaignState, capture_campaign
from studio.capture.campaigns.progress import ProgressCount
from studio.capture.plans.plan import Plan
from studio.capture.rendering.simulator import SimulatorSpec
from studio.jobs import format_duration
from studio.ui.tasks import ProjectTask, TaskBar
from studio.ui.widgets import create_label


class CampaignPanel(QGroupBox):
    ended = Signal()

    def __init__(self, tasks: TaskBar) -> None:
        super().__init__("Campaign")
        self._tasks = tasks
        self._task: ProjectTask | None = None
        self.name_label, self.rate_label = create_label(wrap=True, bold=True), create_label(wrap=True)
        self.progress_bars: list[QProgressBar] = []
        self._form = QFormLayout(self)
        self._form.setVerticalSpacing(3)
        self._form.addRow(self.name_label)
        self._form.addRow(self.rate_label)
        self.hide()

    @property
    def is_running(self) -> bool:
        return self._task is not None

    def start_campaign(
        self, plan: Plan, image_count: int, seed: int, cluster_address: str, simulator: SimulatorSpec
    ) -> None:
        simulator = replace(simulator, notes=())  # the tab already displays the notes
        self._task = self._tasks.start(
            lambda project, job: capture_campaign(
                project,
                plan,
                image_count,
                seed,
                simulator=simulator,
                job=job,
                ray=cluster_address,
                low_priority=True,
            ),
            lambda report: self._tasks.message_posted.emit(" ".join(report.summary.splitlines())),
            self._handle_task_end,
        )

    def _handle_task_end(self) -> None:
        self._task = None
        self.ended.emit()

    def show_progress(self) -> None:
        progress = self._task.progress if self._task else None
        state = progress.detail if progress else None
        self.setVisible(isinstance(state, CampaignState))
        if not (progress and isinstance(state, CampaignState)):
            while self.progress_bars:
                self._form.removeRow(self.progress_bars.pop())
            return
        remaining_s = progress.remaining_seconds
        rate_texts = (
            []
            if remaining_s is None
            else [f"{progress.rate:,.0f} images/s", f"{format_duration(remaining_s)} left"]
        )
        self.name_label.setText(state.campaign)
        self.rate_label.setText(
            ", ".join([*rate_texts, f"{state.worker_count:,} worker{'s' * (state.worker_count != 1)}"])
        )
        for row_index, count in enumerate(state.counts):
            if row_index == len(self.progress_bars):
                self.progress_bars.append(QProgressBar())
                self.progress_bars[row_index].setAccessibleName(count.name)
                self._form.addRow(create_label(count.name), self.progress_bars[row_index])
            _show_count(self.progress_bars[row_index], count)


def _show_count(progress_bar: QProgressBar, count: ProgressCount) -> None:
    progress_bar.setRange(0, max(count.requested or 1, 1))
    progress_bar.setValue(min(count.stored, count.requested or 0))
    progress_bar.setFormat(
        f"{count.stored:,}" + (f" of {count.requested:,}" if count.requested is not None else "")
    )
