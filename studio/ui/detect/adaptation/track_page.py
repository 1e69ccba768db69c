"""The page of doubtful tracks, which the user confirms as a drone, a bird or neither."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QAction, QColor, QImage, QKeyEvent, QPainter, QPaintEvent, QPen, QTransform
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QVBoxLayout,
    QWidget,
)

from studio.ui.detect.event_list import ModelIndex
from studio.ui.painting import BACKGROUND_COLOUR
from studio.ui.track_painting import draw_track, get_track_colour
from studio.ui.widgets import create_action, create_label, create_row, create_tool_button
from studio.workflows.adaptation.records import DoubtfulTrack, TrackCrop, Verdict
from studio.workflows.monitoring.events import MIN_CLOSE_UP_SIDE_PX, TrackOverlay, compute_square_region
from studio.workflows.monitoring.file_monitor import format_video_time

CROP_SIDE_PX, MAX_CROP_COUNT, CROP_SPACING_PX = 104, 4, 3
VERDICT_TEXTS: dict[Verdict, str] = {"drone": "Drone", "bird": "Bird", "neither": "Neither"}
# The digits are those of the Review tab.
VERDICT_KEYS: dict[int, Verdict | None] = {
    **dict.fromkeys((Qt.Key.Key_D, Qt.Key.Key_1), "drone"),
    **dict.fromkeys((Qt.Key.Key_B, Qt.Key.Key_2), "bird"),
    **dict.fromkeys((Qt.Key.Key_N, Qt.Key.Key_0), "neither"),
    **dict.fromkeys((Qt.Key.Key_Delete, Qt.Key.Key_Backspace), None),
}
_HELP_TEXT = (
    "These may be real drones or birds, so training leaves them out until you confirm them. "
    "Press D for a drone, B for a bird or N for neither; Delete clears the answer. "
    "Skip any that you cannot tell."
)


class _CropStrip(QWidget):
    def __init__(self, class_name: str, crops: Sequence[tuple[TrackCrop, QImage]]) -> None:
        super().__init__()
        self._class_name, self._crops = class_name, crops
        self.setFixedSize(MAX_CROP_COUNT * (CROP_SIDE_PX + CROP_SPACING_PX), CROP_SIDE_PX)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for index, (crop, image) in enumerate(self._crops):
                rect = QRectF(index * (CROP_SIDE_PX + CROP_SPACING_PX), 0, CROP_SIDE_PX, CROP_SIDE_PX)
                painter.setClipRect(rect)
                painter.fillRect(rect, BACKGROUND_COLOUR)
                if image.isNull():
                    continue
                # The first crop shows the surroundings, and the others magnify the object.
                size = image.width(), image.height()
                min_side_px = MIN_CLOSE_UP_SIDE_PX if index else min(size)
                x1, y1, x2, y2 = compute_square_region(crop.box, *size, min_side_px=min_side_px)
                scale = CROP_SIDE_PX / max(x2 - x1, y2 - y1)
                to_screen = QTransform(scale, 0, 0, scale, rect.left() - x1 * scale, -y1 * scale)
                painter.drawImage(to_screen.mapRect(QRectF(image.rect())), image)
                if index == 0:
                    overlay = TrackOverlay(0, self._class_name, 0, crop.box)
                    draw_track(painter, overlay, to_screen, get_track_colour(self._class_name), 1)


class TrackRow(QWidget):
    verdict_clicked = Signal(str)

    def __init__(self, track: DoubtfulTrack, get_image: Callable[[str], QImage]) -> None:
        super().__init__()
        self.label = create_label(
            f"{track.class_name}? {track.confidence:.0%}\n"
            f"{format_video_time(track.start_s)}  ·  {track.end_s - track.start_s:.1f} s\n{track.video_name}"
        )
        self.label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        crops = [(crop, get_image(crop.image_name)) for crop in track.crops]
        layout = create_row(
            _CropStrip(track.class_name, [*crops[:1], *crops[1 - MAX_CROP_COUNT :]]), self.label
        )
        layout.setStretchFactor(self.label, 1)
        layout.setContentsMargins(5, 5, 10, 5)
        self.verdict_actions: dict[Verdict, QAction] = {}
        for verdict, text in VERDICT_TEXTS.items():
            action = self.verdict_actions[verdict] = create_action(
                self, f"{text} ({text[0]})", partial(self.verdict_clicked.emit, verdict)
            )
            action.setCheckable(True)
            layout.addWidget(button := create_tool_button(action))
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(layout)

    def show_verdict(self, selected_verdict: Verdict | None) -> None:
        for verdict, action in self.verdict_actions.items():
            action.setChecked(verdict == selected_verdict)


class _SelectionDelegate(QStyledItemDelegate):
    """Outlines the current row, because a checked button has the colour of a highlighted one."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        if option.state & QStyle.StateFlag.State_Selected:
            colour = option.palette.highlight().color()
            painter.save()
            painter.setPen(QPen(colour, 2))
            painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), 40))
            painter.drawRect(option.rect.adjusted(1, 1, -1, -1))
            painter.restore()


class _TrackList(QListWidget):
    verdict_pressed = Signal(object)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in VERDICT_KEYS or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            super().keyPressEvent(event)
        elif not event.isAutoRepeat():
            self.verdict_pressed.emit(VERDICT_KEYS[event.key()])


class TrackPage(QWidget):
    """Emits `verdict_selected` with a track's id and its verdict, which is None to clear it."""

    verdict_selected = Signal(int, object)

    def __init__(self) -> None:
        super().__init__()
        self.track_list = _TrackList()
        self.track_list.setAccessibleName("Doubtful tracks")
        self.track_list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.track_list.setItemDelegate(_SelectionDelegate(self))
        self.track_list.verdict_pressed.connect(self._set_current_verdict)
        self.rows: list[TrackRow] = []
        self._tracks: Sequence[DoubtfulTrack] = ()
        self._rows_key: object = None
        self.setFocusProxy(self.track_list)
        layout = QVBoxLayout(self)
        layout.addWidget(create_label(_HELP_TEXT, wrap=True))
        layout.addWidget(self.track_list, 1)

    def show_tracks(self, tracks: Sequence[DoubtfulTrack], get_image: Callable[[str], QImage]) -> None:
        self._tracks = tracks
        if self._rows_key != (key := [track.replace(verdict=None) for track in tracks]):
            self._rows_key, self.rows = key, [TrackRow(track, get_image) for track in tracks]
            self.track_list.clear()
            for index, row in enumerate(self.rows):
                (item := QListWidgetItem(self.track_list)).setSizeHint(QSize(0, row.sizeHint().height()))
                self.track_list.setItemWidget(item, row)
                row.verdict_clicked.connect(partial(self._toggle_verdict, index))
            self.track_list.setCurrentRow(next((i for i, track in enumerate(tracks) if not track.verdict), 0))
        for row, track in zip(self.rows, tracks, strict=True):
            row.show_verdict(track.verdict)

    def _toggle_verdict(self, index: int, verdict: Verdict) -> None:
        track = self._tracks[index]
        self.track_list.setCurrentRow(index)
        self.track_list.setFocus()
        self.verdict_selected.emit(track.id, None if verdict == track.verdict else verdict)

    def _set_current_verdict(self, verdict: Verdict | None) -> None:
        if (index := self.track_list.currentRow()) >= 0:
            self.verdict_selected.emit(self._tracks[index].id, verdict)
            if verdict:
                self.track_list.setCurrentRow(min(index + 1, len(self._tracks) - 1))
