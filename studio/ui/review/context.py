"""The objects that all parts of the Review tab share, and the wrapper that runs a command on them."""

from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from studio.dataset.database.project import Project
from studio.errors import describe_error
from studio.jobs import Job
from studio.review.box_commands import BoxCommands
from studio.review.image_commands import ImageCommands
from studio.review.navigator import Location, Navigator
from studio.review.session import ReviewSession, StatusMessage
from studio.review.track_commands import TrackCommands
from studio.ui.messages import show_error
from studio.ui.review.jobs import ReviewJobs
from studio.ui.review.panels.filter_bar import FilterBar
from studio.ui.review.panels.label_issues import ModelSelector
from studio.ui.review.panels.tone_controls import ToneControls
from studio.ui.review.panels.view_options import ViewOptions
from studio.ui.review.player import ClipPlayer
from studio.ui.review.views.canvas import Canvas
from studio.ui.review.views.grid import CropGrid
from studio.ui.review.views.image_cache import DecodedImage, ImageCache, Placeholder
from studio.ui.review.views.image_grid import ImageGrid
from studio.ui.tasks import TaskBar

MAX_FOREGROUND_EDIT_SIZE = 1000  # frames or changes; an edit takes up to 0.07 ms for each


class ReviewContext(QObject):
    """The objects that all parts of the Review tab share.

    `widget` is the tab, which is the parent of its actions and dialogs. `classes` maps class IDs to names,
    and all views hold the same dict.
    """

    changed = Signal()  # the widgets must be updated from the session and the database
    listing_requested = Signal()

    def __init__(self, widget: QWidget, project: Project, tasks: TaskBar, start: Location) -> None:
        super().__init__(widget)
        self.widget, self.project, self.tasks = widget, project, tasks
        self.classes: dict[int, str] = {}
        self.session = session = ReviewSession(project)
        self.navigator = Navigator(session, start, self.listing_requested.emit)
        self.box_commands = BoxCommands(session)
        self.image_commands = ImageCommands(session)
        self.track_commands = TrackCommands(session)
        self.canvas, self.grid = Canvas(self.classes), CropGrid(project, self.classes)
        self.image_grid = ImageGrid(project, self.navigator)
        self.view_options = ViewOptions(project, self.navigator)
        self.filter_bar, self.tone_controls = FilterBar(project), ToneControls()
        self.model_selector = ModelSelector()
        self.filters = self.filter_bar.filters
        self.jobs, self.image_cache = ReviewJobs(widget, project.directory, tasks), ImageCache(widget)
        self.player = ClipPlayer(self, self.navigator, self.image_cache)
        self._is_editing = False
        self._pending_commands: deque[tuple[Callable[[], object], bool]] = deque()

    def run_command(self, command: Callable[[], object], keeps_playing: bool = False) -> None:
        """Run `command`, show its status message or error, and emit `changed` even if it failed.

        Playback is paused first, unless `keeps_playing`. During a background edit `command` is discarded,
        because it would wait for the write lock, or refer to boxes that are about to change.
        """
        if self._is_editing:
            self.tasks.message_posted.emit("Wait until the edit has been stored.")
            self.changed.emit()
            return
        if not keeps_playing:
            self.player.pause()
        try:
            if isinstance(message := command(), str) and message:
                self.tasks.message_posted.emit(message)
        except Exception as error:
            if describe_error(error) is None:
                raise
            show_error(self.widget, error)
        finally:
            self.changed.emit()

    def submit_command(self, command: Callable[[], object], keeps_playing: bool) -> None:
        """Call `run_command` now, or after the background edit, so that keys can be typed ahead."""
        self._pending_commands.append((command, keeps_playing))
        self._run_pending_commands()

    def _run_pending_commands(self) -> None:
        while self._pending_commands and not self._is_editing:
            self.run_command(*self._pending_commands.popleft())

    def run_track_command(self, command: Callable[..., StatusMessage], *arguments: object) -> StatusMessage:
        """Call the `TrackCommands` method `command` with `arguments`, in the background in a long clip."""
        return self.run_edit(
            lambda session: command(TrackCommands(session), *arguments),
            self.session.is_clip_longer_than(MAX_FOREGROUND_EDIT_SIZE),
        )

    def run_edit(
        self,
        edit: Callable[[ReviewSession], StatusMessage],
        is_large: bool,
        on_stored: Callable[[], object] = lambda: None,
    ) -> StatusMessage:
        """Call `edit` and then `on_stored`. If `is_large`, `edit` gets a copy of the session on a thread."""
        if not is_large:
            message = edit(self.session)
            on_stored()
            return message
        (snapshot := ReviewSession(self.project)).copy_selection(self.session)

        def run_on_copy(project: Project, job: Job) -> tuple[ReviewSession, StatusMessage]:
            job.report_progress("Storing the edit")
            (session := ReviewSession(project)).copy_selection(snapshot)
            return session, edit(session)

        def apply_result(result: tuple[ReviewSession, StatusMessage]) -> StatusMessage:
            if self.session.cursor.image_id == snapshot.cursor.image_id:  # a filter may have changed it
                self.session.copy_selection(result[0])
                on_stored()
            return result[1]

        task = self.tasks.start(
            run_on_copy, self.make_slot(apply_result), lambda: setattr(self, "_is_editing", False)
        )
        task.succeeded.connect(self._run_pending_commands)
        task.aborted.connect(self._pending_commands.clear)
        self._is_editing = True
        return None

    def make_slot(self, command: Callable[..., object]) -> Callable[..., None]:
        """Return a slot that passes its arguments to `command`, through `run_command`."""
        return lambda *arguments: self.run_command(lambda: command(*arguments))

    def get_current_image(self) -> DecodedImage | Placeholder:
        """Return the decoded current image, or a `Placeholder` if it is still loading or is unreadable."""
        self.image_cache.tone = self.tone_controls.tone
        return self.image_cache.get(self.project.file_of(self.session.require_image()))
