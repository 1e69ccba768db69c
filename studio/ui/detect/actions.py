"""The Detect tab's actions and their shortcuts."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from studio.ui.widgets import create_action


class DetectActions:
    """The actions, which the tab connects and enables. `menu_groups` lists all of them."""

    def __init__(self, parent: QWidget) -> None:
        def create(text: str, *keys: str, button_text: str = "", tip: str = "") -> QAction:
            action = create_action(parent, text, lambda: None, *keys, button_text=button_text)
            if tip:
                action.setToolTip(f"{tip} ({keys[0]})" if keys else tip)
            return action

        self.open_video = create("&Open a Video…", "Ctrl+Shift+O", button_text="Open video…")
        self.close_source = create("C&lose the Source")
        self.adapt = create(
            "&Adapt to My Camera",
            button_text="Adapt to my camera",
            tip="Train a detector for the camera of the open video or stream. It needs no labels",
        )
        self.adapt_to_files = create("Adapt to &Video Files…")
        self.show_video = create("Show the Vi&deo", button_text="Video")
        self.show_adaptation = create("Show the Adaptatio&n", button_text="Adaptation")
        self.save_events = create(
            "Save the Events as CSV…", button_text="Save…", tip="Save the events as a CSV file"
        )
        self.stop = create("&Stop", tip="Stop or restart detection. Stopping keeps the events")
        self.play = create("&Play", "Space", tip="Play or pause a video, or return to the live stream")
        self.seek_back = create("Back 5 Seconds", "Left")
        self.seek_forward = create("Forward 5 Seconds", "Right")
        self.previous_frame = create("Previous Frame", ",")
        self.next_frame = create("Next Frame", ".")
        self.previous_event = create("Previous Event", "Up")
        self.next_event = create("Next Event", "Down")
        self.send_false_alarm = create(
            "Send as a &False Alarm",
            "F",
            button_text="False alarm (F)",
            tip="Add crops of this event to the project, as negative examples for training",
        )
        self.send_for_review = create(
            "Send for &Review",
            "R",
            button_text="Review (R)",
            tip="Add this event's frames to the project, with its track as proposals to check in Review",
        )
        self.undo = create(
            "&Undo Sending", "U", button_text="Undo", tip="Reject the images that this event added"
        )
        self.show_close_ups = create(
            "Show &Close-ups", "C", button_text="Close-ups", tip="Show small targets magnified"
        )
        self.edit_masks = create(
            "Edit &Masks", "M", button_text="Edit masks", tip="Draw or delete the areas to ignore"
        )
        self.export_bundle = create(
            "&Export the Deployment Bundle…",
            button_text="Export bundle…",
            tip="Export the model with the tracking pipeline, to run without the studio",
        )
        for action in (self.show_close_ups, self.edit_masks, self.show_video, self.show_adaptation):
            action.setCheckable(True)
        self.show_close_ups.setChecked(True)
        for action in (self.play, self.send_false_alarm, self.send_for_review, self.undo, self.edit_masks):
            action.setAutoRepeat(False)
        self.seek_actions = [self.seek_back, self.seek_forward, self.previous_frame, self.next_frame]
        self.menu_groups = [
            [self.open_video, self.stop, self.close_source],
            [self.adapt, self.adapt_to_files, self.show_video, self.show_adaptation],
            [self.play, *self.seek_actions, self.previous_event, self.next_event],
            [self.send_false_alarm, self.send_for_review, self.undo],
            [self.show_close_ups, self.edit_masks],
            [self.save_events, self.export_bundle],
        ]
