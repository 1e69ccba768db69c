"""The widgets of the Detect tab for an open source, and their layout."""

from collections import Counter
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from studio.dataset.records import Corners
from studio.ui.detect.actions import DetectActions
from studio.ui.detect.event_list import EventList
from studio.ui.detect.timeline import EventTimeline
from studio.ui.detect.video_view import VideoView
from studio.ui.widgets import create_combo_box, create_label, create_row, create_tool_button
from studio.workflows.monitoring.events import Event
from studio.workflows.monitoring.monitor import Monitor

SIDE_COLUMN_WIDTH_LINES = 19


class MonitorPage(QWidget):
    def __init__(
        self,
        actions: DetectActions,
        format_time: Callable[[float], str],
        describe_event: Callable[[Event], str],
    ) -> None:
        super().__init__()
        self.video, self.timeline = VideoView(), EventTimeline(format_time)
        self.event_list, self.class_combo = EventList(describe_event), create_combo_box("Class")
        self.time_label, self.status_label = create_label(), create_label()
        self.error_label = create_label(wrap=True, bold=True)
        self.error_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.status_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.status_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._events: list[Event] = []
        self.class_combo.addItem("", None)
        self.class_combo.activated.connect(self._show_filtered_events)
        self.class_combo.activated.connect(lambda: self.video.setFocus())
        self.event_list.selection_changed.connect(self._highlight_selected_event)
        self._build_layout(actions)
        self._show_filtered_events()

    def reset_view(self, masks: tuple[Corners, ...]) -> None:
        """Prepare the widgets for another source, which has `masks`."""
        self.video.mask_editor.masks = masks
        self.video.show_frame(None, [])
        self.timeline.reset_zoom()

    def show_state(self, monitor: Monitor, hint: str) -> None:
        """Show the events, times and status of `monitor`. A non-empty `hint` replaces the video's caption."""
        position, status = monitor.format_time(monitor.position_s), monitor.describe_status()
        duration = "" if monitor.source.is_live else f" / {monitor.format_time(monitor.duration_s)}"
        self.time_label.setText(position + duration)
        self.status_label.setText(status)
        self.video.set_caption((hint or monitor.describe_frame()) if self.video.image else status)
        self.timeline.set_times(monitor.position_s, monitor.event_log.time_s, monitor.duration_s)
        self.event_list.set_placeholder("No events yet" if monitor.is_tracking else "No events")
        self._show_events(monitor.event_log.list_events())

    def _show_events(self, events: list[Event]) -> None:
        if events != self._events:
            self._events = events
            self.timeline.set_events(events)
            self._show_filtered_events()

    def select_event(self, event_id: int) -> None:
        """Select the event with `event_id`, clearing the class filter if it hides that event."""
        if all(event.id != event_id for event in self.event_list.events):
            self.class_combo.setCurrentIndex(0)
            self._show_filtered_events()
        self.event_list.select_event(event_id)

    def clear_events(self) -> None:
        self.class_combo.setCurrentIndex(0)
        self.event_list.select_event(None)
        self._show_events([])

    def _highlight_selected_event(self) -> None:
        event_id = event.id if (event := self.event_list.selected_event) else None
        self.video.select_track(event_id)
        self.timeline.select_event(event_id)

    def _show_filtered_events(self) -> None:
        combo, counts = self.class_combo, Counter(event.class_name for event in self._events)
        for class_name in sorted(counts):
            if combo.findData(class_name) < 0:
                combo.addItem(class_name, class_name)
        combo.setItemText(0, f"All events ({len(self._events):,})")
        for index in range(1, combo.count()):
            combo.setItemText(index, f"{combo.itemData(index)} ({counts[combo.itemData(index)]:,})")
        class_name = combo.currentData()
        self.event_list.set_events(
            [event for event in self._events if class_name in (None, event.class_name)]
        )

    def _build_layout(self, actions: DetectActions) -> None:
        transport_row = create_row(
            create_tool_button(actions.play, "Go Live"),
            self.time_label,
            self.status_label,
            create_tool_button(actions.stop, "Restart"),
            create_tool_button(actions.show_close_ups),
            create_tool_button(actions.edit_masks),
        )
        transport_row.setStretchFactor(self.status_label, 1)
        video_column = QVBoxLayout()
        video_column.addWidget(self.error_label)
        video_column.addWidget(self.video, 1)
        video_column.addLayout(transport_row)

        side_layout = QVBoxLayout(side_column := QWidget())
        side_column.setFixedWidth(SIDE_COLUMN_WIDTH_LINES * self.fontMetrics().height())
        side_layout.addLayout(
            filter_row := create_row(self.class_combo, create_tool_button(actions.save_events))
        )
        filter_row.setStretch(0, 1)
        side_layout.addWidget(self.event_list, 1)
        buttons = [
            *map(create_tool_button, (actions.send_false_alarm, actions.send_for_review, actions.undo))
        ]
        for button in buttons:
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        side_layout.addLayout(create_row(*buttons))

        layout = QVBoxLayout(self)
        layout.addLayout(create_row(video_column, side_column), 1)
        layout.addWidget(self.timeline)
        for nested_layout in (layout, side_layout):
            nested_layout.setContentsMargins(0, 0, 0, 0)
