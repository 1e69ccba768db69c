"""The Review tab's actions and shortcuts, for its menus, buttons and shortcuts dialog."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu

from studio.dataset.records import ReviewStatus
from studio.review.notices import NoticeAction
from studio.review.session import StatusMessage
from studio.review.track_commands import TrackCommands
from studio.ui.review.context import ReviewContext
from studio.ui.review.dialog_commands import DialogCommands
from studio.ui.review.dialogs.shortcuts import ShortcutsDialog
from studio.ui.review.view_commands import ViewCommands
from studio.ui.widgets import create_action

Key = QKeySequence.StandardKey
CLASS_KEY_COUNT = 9  # one for each digit key
# What an action requires: nothing; the grid or an image; an image; some boxes; a single box; a track.
NEEDS_NOTHING, NEEDS_CONTENT, NEEDS_IMAGE, NEEDS_BOXES, NEEDS_BOX, NEEDS_TRACK = range(6)


class ReviewActions:
    def __init__(self, context: ReviewContext, view: ViewCommands, dialogs: DialogCommands) -> None:
        self._context, self._view, self._dialogs = context, view, dialogs
        self._requirements: dict[QAction, int] = {}
        self.groups: dict[str, list[QAction]] = {}
        self._add_navigation_actions()
        self._add_image_actions()
        self._add_clip_actions()
        self._add_box_actions()
        self._add_track_actions()
        self._add_view_actions()
        self._add_project_actions()
        submenus = [self._build_submenu(title) for title in self.groups if title != "Project"]
        self.menu_groups = [submenus, self.groups["Project"]]
        self.notice_actions: dict[NoticeAction, QAction] = {
            "finding": self.apply_finding,
            "variants": self.correct_variants,
            "ours": self._add_action(
                "", NEEDS_IMAGE, "Keep ours", partial(dialogs.resolve_current_conflict, False)
            ),
            "theirs": self._add_action(
                "", NEEDS_IMAGE, "Take theirs", partial(dialogs.resolve_current_conflict, True)
            ),
            "prelabel": self.prelabel,
            "accept_gap": self.accept_gap,
            "reject_gap": self.reject_gap,
            "follow": self.follow,
        }

    def _add_action(
        self,
        group: str,
        requirement: int,
        text: str,
        callback: Callable[[], object],
        *keys: str | Key,
        short: str = "",
        repeats: bool = False,
        keeps_playing: bool = False,
    ) -> QAction:
        """Create and return an action that runs `callback`, with `keys` as its shortcuts.

        The action is listed under `group` unless that is empty. `requirement` is the `NEEDS_*` constant that
        determines when it is enabled, and `short` is its button text. `repeats` enables key auto-repeat,
        which is off for edits so that holding a key changes only one image. The action pauses playback
        unless `keeps_playing`.
        """

        def run_if_enabled() -> object:
            return callback() if command.isEnabled() else None  # an edit may disable it while it is queued

        submit_callback = partial(self._context.submit_command, run_if_enabled, keeps_playing)
        command = create_action(self._context.widget, text, submit_callback, *keys, button_text=short)
        command.setAutoRepeat(repeats)
        self._requirements[command] = requirement
        if group:
            self.groups.setdefault(group, []).append(command)
        return command

    def _add_navigation_actions(self) -> None:
        navigator, session, view = self._context.navigator, self._context.session, self._view
        add_action = partial(self._add_action, "Navigation", repeats=True)
        move_forward, move_back = partial(navigator.move_by, 1), partial(navigator.move_by, -1)
        self.next = add_action(
            NEEDS_CONTENT, "&Next Image or Page", move_forward, "D", "PgDown", short="Next"
        )
        self.previous = add_action(
            NEEDS_CONTENT, "&Previous Image or Page", move_back, "A", "PgUp", short="Previous"
        )
        add_action(NEEDS_CONTENT, "&First", partial(navigator.go_to, 0), "Home")
        add_action(NEEDS_CONTENT, "&Last", navigator.go_to_last, "End")
        add_action(NEEDS_IMAGE, "&Go to Name or Number…", self._dialogs.show_go_to_dialog, "Ctrl+G")
        for text, direction, key in (("Next", 1, "E"), ("Previous", -1, "Q")):
            select_in_image, select_across_images = (
                partial(session.cycle_boxes, direction),
                partial(session.go_to_next_box, direction),
            )
            add_action(NEEDS_IMAGE, f"{text} Box", partial(view.select_and_zoom, select_in_image), key)
            add_action(
                NEEDS_IMAGE,
                f"{text} Box, Across Images",
                partial(view.select_and_zoom, select_across_images),
                f"Shift+{key}",
            )

    def _add_image_actions(self) -> None:
        view, image, add_action = self._view, self._context.image_commands, partial(self._add_action, "Image")
        undo, redo = partial(view.replay_step, True), partial(view.replay_step, False)
        self.undo = self._add_action("", NEEDS_NOTHING, "&Undo", undo, Key.Undo, short="Undo", repeats=True)
        self.redo = self._add_action(
            "", NEEDS_NOTHING, "&Redo", redo, Key.Redo, "Ctrl+Y", short="Redo", repeats=True
        )
        self.accept = add_action(
            NEEDS_CONTENT,
            "&Accept and Advance",
            self._pause_or_accept,
            "Space",
            short="Accept",
            keeps_playing=True,
        )
        self.reject = add_action(
            NEEDS_IMAGE, "Re&ject and Advance", partial(self._set_status, "rejected"), "X", short="Reject"
        )
        self.mark_empty = add_action(NEEDS_IMAGE, "Checked and &Empty", self._mark_empty, "0", short="Empty")
        add_action(NEEDS_IMAGE, "Mark &Unreviewed", partial(self._set_status, "unreviewed"), "U")
        add_action(NEEDS_IMAGE, "Restore the &Original Box or Image", image.restore_original, "O")
        self.apply_finding = add_action(
            NEEDS_IMAGE, "Apply the &Suggestion", image.apply_finding, "J", short="Apply"
        )
        self.correct_variants = add_action(
            NEEDS_IMAGE, "Correct the &Weather Variants", image.correct_weather_variants, "P", short="Correct"
        )

    def _add_box_actions(self) -> None:
        context, view, box = self._context, self._view, self._context.box_commands
        add_action = partial(self._add_action, "Box")
        add_action(NEEDS_IMAGE, "Dra&w Box", context.canvas.start_drawing, "W", "R", "N")
        add_action(NEEDS_IMAGE, "Add a &Box in the Middle", context.canvas.add_centred_box, "Shift+W", "Ins")
        self.classes = [
            add_action(NEEDS_CONTENT, "", partial(box.set_class, class_id), str(class_id + 1))
            for class_id in range(CLASS_KEY_COUNT)
        ]
        self.tighten = add_action(NEEDS_BOX, "&Tighten to the Object", view.tighten_box, "T", short="Tighten")
        add_action(NEEDS_BOXES, "&Accept Box and Advance", view.accept_boxes, "Return", "Enter")
        self.ignore = add_action(NEEDS_BOXES, "&Ignore Box", box.toggle_ignored, "I", short="Ignore")
        self.unsure = add_action(NEEDS_BOXES, "Unsure (&Maybe)", box.toggle_unsure, "M", short="Unsure")
        self.delete = add_action(
            NEEDS_BOXES, "&Delete Box", box.delete_boxes, "Del", "Backspace", short="Delete"
        )
        add_action(NEEDS_IMAGE, "Copy to the &Next Frame", box.copy_to_next_frame, "C", "Ctrl+D")
        add_action(NEEDS_IMAGE, "&Copy", box.copy_boxes, "Ctrl+C")
        add_action(NEEDS_IMAGE, "&Paste, or Take the Last Frame's", box.paste_boxes, "Ctrl+V")

    def _add_track_actions(self) -> None:
        def bind(command: Callable[..., StatusMessage], *arguments: object) -> Callable[[], StatusMessage]:
            return partial(self._context.run_track_command, command, *arguments)

        add_action = partial(self._add_action, "Track", NEEDS_TRACK)
        add_box_action = partial(self._add_action, "Track", NEEDS_BOX)  # a proposal too
        self.track_classes = [
            add_box_action("", bind(TrackCommands.set_class, class_id), f"Alt+{class_id + 1}")
            for class_id in range(CLASS_KEY_COUNT)
        ]
        self.follow = add_action("&Follow Through the Clip", self._follow_box, "Shift+F", short="Follow")
        self.interpolate = add_action(
            "&Interpolate to Corrected Frames",
            bind(TrackCommands.interpolate_track),
            "K",
            short="Interpolate",
        )
        add_image_action = partial(self._add_action, "Track", NEEDS_IMAGE)
        accept, reject = (bind(TrackCommands.resolve_proposals, flag) for flag in (True, False))
        self.accept_gap = add_image_action(
            "&Accept Proposed Track or Gap", accept, "Y", "Shift+K", short="Accept"
        )
        self.reject_gap = add_image_action(
            "&Reject Proposed Track or Gap", reject, "Z", "Shift+X", short="Reject"
        )
        self.next_track = add_image_action(
            "&Next Proposed Track", bind(TrackCommands.go_to_proposed_track), "Shift+Y", short="Next proposed"
        )
        self.merge_tracks = add_box_action(
            "&Merge with Marked or Nearest", bind(TrackCommands.merge_tracks), "Shift+M", short="Merge"
        )
        self.split_track = add_box_action(
            "&Split Track at This Frame", bind(TrackCommands.split_track), "/", "Alt+M", short="Split"
        )
        add_box_action("&Delete Track", bind(TrackCommands.delete_track), "Shift+Del", "Shift+Backspace")

    def _add_clip_actions(self) -> None:
        player, track = self._context.player, self._context.track_commands
        add_action = partial(self._add_action, "Clip", NEEDS_IMAGE)
        self.play = add_action(
            "&Play or Pause", player.toggle_playback, "V", "Shift+Space", short="Play", keeps_playing=True
        )
        for text, direction, key in (("&Slower", -1, "<"), ("&Faster", 1, ">")):
            add_action(text, partial(player.step_speed, direction), key, keeps_playing=True)
        for text, command, next_key, previous_key in (
            ("{} Keyframe or Track End", track.go_to_key_frame, "Alt+Right", "Alt+Left"),
            ("Select to the {} Frame", track.extend_range, "Shift+D", "Shift+A"),
            (
                "Select to the {} Keyframe or End",
                partial(track.go_to_key_frame, extends_range=True),
                "Alt+Shift+Right",
                "Alt+Shift+Left",
            ),
        ):
            add_action(text.format("Next"), partial(command, 1), next_key, repeats=True)
            add_action(text.format("Previous"), partial(command, -1), previous_key, repeats=True)
        add_action("Select to the &End", partial(track.extend_range_to_end, 1), "Shift+End")
        add_action("Select to the S&tart", partial(track.extend_range_to_end, -1), "Shift+Home")

    def _follow_box(self) -> None:
        self._context.jobs.follow_label(self._context.session.require_box().id)

    @property
    def _has_range(self) -> bool:
        return bool(self._context.session.range_anchor) and self._context.canvas.isVisible()

    def _pause_or_accept(self) -> StatusMessage:
        if self._context.player.is_playing:  # Space is the pause key of every video player
            self._context.player.pause()
            return None
        return self._set_status("accepted") if self._has_range else self._view.accept_and_advance()

    def _set_status(self, status: ReviewStatus) -> StatusMessage:
        if self._has_range:
            return self._context.run_track_command(TrackCommands.set_range_status, status)
        return self._view.set_status(status)

    def _mark_empty(self) -> StatusMessage:
        if self._has_range:
            return self._context.run_track_command(TrackCommands.mark_range_empty)
        return self._view.mark_empty()

    def _select_all(self) -> None:
        if self._context.canvas.isVisible():
            self._context.track_commands.select_clip()
        else:
            self._view.select_all_tiles()

    def _add_view_actions(self) -> None:
        context, view, add_action = (
            self._context,
            self._view,
            partial(self._add_action, "View", keeps_playing=True),
        )
        self.modes = {
            "images": self._add_action("", NEEDS_NOTHING, "Images", partial(view.set_mode, "images")),
            "thumbnails": add_action(
                NEEDS_NOTHING, "Thumbnails", partial(view.toggle_mode, "thumbnails"), "Shift+G"
            ),
            "crops": self._add_action(
                "Crops", NEEDS_NOTHING, "Crops", partial(view.toggle_mode, "crops"), "G"
            ),
            "label_issues": add_action(
                NEEDS_NOTHING, "Label issues", partial(view.toggle_mode, "label_issues"), "S"
            ),
        }
        self._add_action(
            "Crops", NEEDS_CONTENT, "Select &All on the Page, or in the Clip", self._select_all, "Ctrl+A"
        )
        add_action(
            NEEDS_CONTENT,
            "Zoom &In",
            partial(view.step_zoom, True),
            "+",
            "=",
            "Ctrl++",
            "Ctrl+=",
            repeats=True,
        )
        add_action(NEEDS_CONTENT, "Zoom &Out", partial(view.step_zoom, False), "-", "Ctrl+-", repeats=True)
        add_action(NEEDS_IMAGE, "&Fit Image", context.canvas.fit_image, "F", "Ctrl+F")
        add_action(
            NEEDS_IMAGE,
            "&Actual Size",
            lambda: context.canvas.zoom_by(1 / context.canvas.viewport.zoom),
            "Ctrl+0",
        )
        self.keep_zoom = add_action(NEEDS_NOTHING, "Keep Zoom and Fo&llow the Box", lambda: None, "L")
        add_action(
            NEEDS_IMAGE,
            "Show or Hide &Predictions",
            context.view_options.predictions.toggle_predictions,
            "Shift+P",
        )
        self.hide_outlines = add_action(NEEDS_NOTHING, "&Hide Outlines", lambda: None, "H")
        for text, key, steps in (
            ("Brighter", "]", (1, 0)),
            ("Darker", "[", (-1, 0)),
            ("More Contrast", ".", (0, 1)),
            ("Less Contrast", ",", (0, -1)),
        ):
            add_action(
                NEEDS_CONTENT, text, partial(context.tone_controls.step_sliders, *steps), key, repeats=True
            )
        add_action(NEEDS_CONTENT, "Reset &Brightness and Contrast", context.tone_controls.reset, "B")
        group = QActionGroup(context.widget)
        for command in (*self.modes.values(), self.keep_zoom, self.hide_outlines, self.ignore, self.unsure):
            command.setCheckable(True)
        for command in self.modes.values():
            group.addAction(command)

    def _add_project_actions(self) -> None:
        context, jobs, add_action = (
            self._context,
            self._context.jobs,
            partial(self._add_action, "Project", NEEDS_NOTHING),
        )
        selection = context.filters.get_selection
        self.find_issues = add_action(
            "Find Label I&ssues", self._view.find_label_issues, "Shift+S", short="Find issues"
        )
        self.prelabel = add_action(
            "&Pre-label…", lambda: jobs.prelabel_images(selection()), short="Pre-label…"
        )
        self.edit_classes = add_action("C&lasses…", self._dialogs.show_classes)
        add_action("&History…", self._dialogs.show_history, "Ctrl+Shift+H")
        self.create_handover = add_action(
            "Hand &Over the Selection…", lambda: jobs.create_handover(selection())
        )
        self.merge = add_action("&Merge Hand-over…", jobs.merge_handover)
        self.conflicts = add_action("&Conflicts…", self._dialogs.show_conflicts)
        self.shortcuts = add_action("&Keys", self._show_shortcuts, "?", short="Keys")
        context.widget.addAction(
            self._add_action(
                "", NEEDS_NOTHING, "Save", lambda: "Every edit is stored as it is made.", Key.Save
            )
        )

    def _build_submenu(self, title: str) -> QAction:
        menu = QMenu(title.title(), self._context.widget)
        menu.addActions(self.groups[title])
        return menu.menuAction()

    def build_context_menu(self) -> QMenu:
        menu = QMenu(self._context.widget)
        for title in ("Box", "Track"):
            menu.addActions([command for command in self.groups[title] if command.isEnabled()])
            menu.addSeparator()
        return menu

    def set_class_names(self, classes: Mapping[int, str]) -> None:
        for prefix, commands in (("Class", self.classes), ("Whole Track", self.track_classes)):
            for class_id, command in enumerate(commands):
                command.setVisible(class_id in classes)
                command.setText(f"{prefix}: {classes.get(class_id)}".replace("&", "&&"))

    def update_enabled(self, in_grid: bool, has_content: bool) -> None:
        """Enable each action whose `NEEDS_*` requirement is met, and update action texts and check states.

        While the tab is hidden, only the action that opens the shortcuts dialog is enabled.
        """
        session, is_visible = self._context.session, self._context.widget.isVisible()
        is_image_shown, selected_boxes = has_content and not in_grid, session.selected_boxes
        is_single_box = has_content and session.box is not None and selected_boxes == [session.box]
        requirements_met = (
            True,
            has_content,
            is_image_shown,
            has_content and bool(selected_boxes),
            is_single_box,
            is_single_box and selected_boxes[0].id > 0,
        )
        for command, requirement in self._requirements.items():
            command.setEnabled(is_visible and requirements_met[requirement])
        self.shortcuts.setEnabled(True)  # it is in the Help menu too
        self.find_issues.setEnabled(is_visible and not self._context.jobs.is_searching)
        if self._context.jobs.is_following:
            self.follow.setEnabled(False)
        if not self._context.canvas.isVisible():
            for command in self.groups["Clip"]:
                command.setEnabled(False)
        self.accept.setIconText("Accept page" if in_grid else "Accept")
        self.ignore.setChecked(
            bool(selected_boxes) and all(box.ignored and not box.unsure for box in selected_boxes)
        )
        self.unsure.setChecked(bool(selected_boxes) and all(box.unsure for box in selected_boxes))
        journal = session.editor.journal
        for command, verb, edit_name in (
            (self.undo, "&Undo", journal.get_undo_action()),
            (self.redo, "&Redo", journal.get_redo_action()),
        ):
            command.setText(f"{verb} {(edit_name or '').title()}".strip())
            command.setEnabled(is_visible and edit_name is not None)

    def _show_shortcuts(self) -> None:
        ShortcutsDialog(
            self._context.widget, self.groups | {"Image": [*self.groups["Image"], self.undo, self.redo]}
        ).show()
