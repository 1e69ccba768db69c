"""The panel under the canvas: playback controls, the track commands and the timeline."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QVBoxLayout, QWidget

from studio.dataset.database.project import Project
from studio.dataset.database.review import find_adjacent_ids
from studio.dataset.records import Image
from studio.review.tracks import Timeline, load_timeline
from studio.ui.review.actions import ReviewActions
from studio.ui.review.context import ReviewContext
from studio.ui.review.player import SPEEDS
from studio.ui.review.views.timeline import DEFAULT_SPAN, TimelineView
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import create_combo_box, create_row, create_tool_button

RELOAD_DELAY_MS = 120  # after the last of a series of edits, which loading would slow down
MAX_BOXES_PER_FRAME = 6  # where frames have more, fewer frames are linked


class ClipPanel(QWidget):
    """Loads the timeline on a thread, and only when it is outdated or the playhead nears its end."""

    def __init__(self, context: ReviewContext, commands: ReviewActions) -> None:
        super().__init__()
        self._context, self._commands, self._session = context, commands, context.session
        self.timeline = TimelineView(context.session, context.classes)
        self.speed_list = create_combo_box("Playback speed", [f"{speed:g}×" for speed in SPEEDS])
        self.speed_list.setMinimumContentsLength(3)
        self.speed_list.setToolTip("Playback speed (< and >)")
        self.speed_list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.speed_list.activated.connect(lambda index: context.player.set_speed(SPEEDS[index]))
        track_buttons = map(
            create_tool_button,
            (
                commands.follow,
                commands.interpolate,
                commands.merge_tracks,
                commands.split_track,
                commands.next_track,
            ),
        )
        controls = create_row(
            create_tool_button(commands.play, "Pause"), self.speed_list, None, *track_buttons
        )
        controls.setSpacing(2)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addLayout(controls)
        layout.addWidget(self.timeline, 1)
        self._query = BackgroundQuery(self, context.project.directory)
        self._query.result_ready.connect(lambda result: self._apply_timeline(*result))
        self._reload_timer = QTimer(self, singleShot=True, interval=RELOAD_DELAY_MS)
        self._reload_timer.timeout.connect(self._load_timeline)
        self._requested_key: object = None
        self._radius = 0  # of the timeline that is shown
        self.timeline.zoomed.connect(self.update_timeline)

    def update_controls(self) -> None:
        player = self._context.player
        self._commands.play.setIconText("Pause" if player.is_playing else "Play")
        self.speed_list.setCurrentIndex(SPEEDS.index(player.speed))
        self.timeline.show_position()

    def update_timeline(self) -> None:
        if self.timeline.index is None or (
            self._is_near_end(self.timeline.index) and not self._query.is_running
        ):
            self._load_timeline()
        elif self._get_key() != self._requested_key:
            self._reload_timer.start()

    def _get_key(self) -> object:
        project = self._context.project
        return project.get_revision(), project.get_change_count(), self.timeline.span

    def _is_near_end(self, index: int) -> bool:
        """Return whether the frame `index` is near an end of the timeline that is not the clip's end."""
        timeline, radius = self.timeline.timeline, self._radius
        direction = 1 if index > timeline.index else -1
        loaded_count = len(timeline.frames) - 1 - timeline.index if direction > 0 else timeline.index
        return loaded_count >= radius and abs(index - timeline.index) > radius // 2

    def _load_timeline(self) -> None:
        if not (image := self._session.image) or not self.isVisible():
            return
        self._requested_key = self._get_key()
        span = max(self.timeline.span, DEFAULT_SPAN // 4)
        radius = max(min(span, span * MAX_BOXES_PER_FRAME // (len(self._session.boxes) + 1)), 2)
        project = self._context.project
        if any(find_adjacent_ids(project, image, direction) for direction in (1, -1)):
            self._query.submit(lambda project: (_load_existing_timeline(project, image, radius), radius))
        else:
            self._apply_timeline(_load_existing_timeline(project, image, 1), 1)

    def _apply_timeline(self, timeline: Timeline | None, radius: int) -> None:
        image = self._session.image
        # The result for a frame that the annotator has since left behind is followed by a newer one.
        if timeline and image and any(frame.image_id == image.id for frame in timeline.frames):
            self._radius = radius
            self.timeline.set_timeline(timeline)


def _load_existing_timeline(project: Project, image: Image, radius: int) -> Timeline | None:
    with project.read_transaction():
        return load_timeline(project, image, radius) if project.find_image(image.id) else None
