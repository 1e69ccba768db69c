"""The row of sample images in the plan dialog."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QTransform
from PySide6.QtWidgets import QWidget

from studio.capture.live.preview import PreviewFrame
from studio.capture.plans.plan import Plan
from studio.capture.rendering.simulator import SimulatorSpec
from studio.errors import describe_error
from studio.ui.painting import BACKGROUND_COLOUR, TEXT_COLOUR, draw_box, draw_caption, to_qimage, to_qrect
from studio.ui.tasks import BackgroundTask
from studio.ui.value_formats import format_hour
from studio.workflows.plan_samples import render_samples

SAMPLE_COUNT, SAMPLE_WIDTH_PX, GAP_PX = 3, 480, 4
RENDER_DELAY_MS = 500  # after the last edit


class _SampleRenderer(BackgroundTask):
    sample_ready = Signal(object)


class PlanPreview(QWidget):
    """Shows one labelled view of each of a campaign's first layouts, rendered in a worker process."""

    def __init__(self, simulator: SimulatorSpec, task_owner: QWidget) -> None:
        """`task_owner` must outlive the dialog, which can be deleted before a rendering task ends."""
        super().__init__(toolTip="One view of each of the campaign's first scenes, with its labels")
        self.setAccessibleName("Sample images")
        self._simulator, self._task_owner = simulator, task_owner
        self.samples: list[tuple[PreviewFrame, QImage]] = []
        self._request: tuple[Plan, int] | None = None
        self._task: _SampleRenderer | None = None
        self._placeholder = ""
        self._timer = QTimer(self, singleShot=True, interval=RENDER_DELAY_MS)
        self._timer.timeout.connect(self._start_rendering)

    def set_plan(self, plan: Plan | None, seed: int = 0) -> None:
        """Render samples of `plan` with `seed`. If `plan` is None, stop rendering and clear the samples."""
        request = (plan.replace(name="", images=1), seed) if plan else None
        if request == self._request:
            return
        if self._task:
            self._task.stop()
        self._request, self._task, self.samples = request, None, []
        self._show_placeholder("Rendering…" if request else "")
        self._timer.start()

    def _start_rendering(self) -> None:
        if not self._request:
            return
        (plan, seed), simulator = self._request, self._simulator
        task = self._task = _SampleRenderer(
            self._task_owner,
            lambda job: render_samples(
                plan, seed, simulator, SAMPLE_COUNT, SAMPLE_WIDTH_PX, task.sample_ready.emit, job
            ),
        )
        task.sample_ready.connect(self._add_sample)
        task.failed.connect(self._show_failure)
        task.start()

    def _add_sample(self, frame: PreviewFrame) -> None:
        if self.sender() is self._task:
            self.samples.append((frame, to_qimage(frame.views[0].pixels)))
            self.update()

    def _show_failure(self, error: Exception) -> None:
        if self.sender() is self._task:
            self._show_placeholder(describe_error(error) or repr(error))

    def _show_placeholder(self, text: str) -> None:
        self._placeholder = text
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        cell_width = (self.width() + GAP_PX) / SAMPLE_COUNT - GAP_PX
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for index in range(SAMPLE_COUNT):
                cell = QRectF(index * (cell_width + GAP_PX), 0, cell_width, self.height())
                painter.setClipRect(cell)
                painter.fillRect(cell, BACKGROUND_COLOUR)
                if index < len(self.samples):
                    _draw_sample(painter, cell, *self.samples[index])
                elif index == len(self.samples):
                    painter.setPen(TEXT_COLOUR)
                    painter.drawText(
                        cell, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self._placeholder
                    )


def _draw_sample(painter: QPainter, cell: QRectF, frame: PreviewFrame, image: QImage) -> None:
    scenario, boxes = frame.scenario, frame.views[0].boxes
    size = QSizeF(scenario.rig.width, scenario.rig.height)
    rect = QRectF(QPointF(), size.scaled(cell.size(), Qt.AspectRatioMode.KeepAspectRatio))
    rect.moveCenter(cell.center())
    painter.drawImage(rect, image)
    details = [scenario.site.environment, scenario.conditions.weather]
    details += [] if scenario.site.photographs else [format_hour(scenario.conditions.hour)]
    details += ["no target in view"] * all(box.ignored for box in boxes)
    caption_position = cell.bottomLeft() + QPointF(4, -5 - painter.fontMetrics().height())
    draw_caption(painter, caption_position, ", ".join(details), QColor("white"))
    scale = rect.width() / size.width()
    transform = QTransform(scale, 0, 0, scale, rect.x(), rect.y())
    for box in boxes:
        draw_box(painter, box, transform.mapRect(to_qrect(box.corners)), "")
