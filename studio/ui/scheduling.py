"""Helpers that keep the event loop responsive by deferring work or moving it to a thread."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedLayout, QWidget

from studio.dataset.database.project import Project
from studio.ui.tasks import BackgroundQuery

WidgetT = TypeVar("WidgetT", bound=QWidget)
_EXHAUSTED = object()


def run_in_background(
    parent: QWidget,
    project_directory: Path,
    function: Callable[[Project], Any],
    on_result: Callable[[Any], object],
) -> None:
    """Run `function` on a thread, without a progress bar, and pass its result to `on_result`."""
    query = BackgroundQuery(parent, project_directory)
    query.result_ready.connect(on_result)
    query.result_ready.connect(query.deleteLater)
    query.submit(function)


class IncrementalRunner(QTimer):
    """Advances an iterator by one step per event loop iteration."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, interval=1)
        self._steps: Iterator[object] = iter(())
        self.timeout.connect(self._run_next_step)

    def run_steps(self, steps: Iterator[object]) -> None:
        """Start iterating over `steps`, discarding any unfinished iterator."""
        self._steps = steps
        self.start()

    def _run_next_step(self) -> None:
        if next(self._steps, _EXHAUSTED) is _EXHAUSTED:
            self.stop()


class LazyWidget(QWidget, Generic[WidgetT]):
    """A container that creates its `view` by calling `factory` when first shown.

    Updates to `view` are deferred until it is visible.
    """

    view_created = Signal(object)

    def __init__(self, factory: Callable[[], WidgetT]) -> None:
        super().__init__()
        self.view: WidgetT | None = None
        self._factory, self._layout = factory, QStackedLayout(self)
        self._pending_update: Callable[[WidgetT], object] | None = None

    def schedule_update(self, update: Callable[[WidgetT], object]) -> None:
        """Call `update` with the view once it is visible. This replaces any pending update."""
        self._pending_update = update
        self._apply_pending_update()

    def showEvent(self, event: QShowEvent) -> None:
        if self.view is None:
            QTimer.singleShot(1, self, self._create_view)
        self._apply_pending_update()

    def _create_view(self) -> None:
        if self.view is None:
            self.view = self._factory()
            self._layout.addWidget(self.view)
            self.view_created.emit(self.view)
            QTimer.singleShot(1, self, self._apply_pending_update)

    def _apply_pending_update(self) -> None:
        if self.view is not None and self._pending_update and self.isVisible():
            update, self._pending_update = self._pending_update, None
            update(self.view)
