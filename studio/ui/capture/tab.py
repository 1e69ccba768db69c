"""The Capture tab: the live preview, its controls, and capture plans."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QSplitter, QStackedWidget, QVBoxLayout, QWidget

from studio.capture.live.presets import load_cameras
from studio.capture.live.session import LiveSession
from studio.capture.plans.plan import Plan
from studio.capture.scene.scenario import Scenario
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.ui.capture.camera_effects_panel import CameraEffectsPanel
from studio.ui.capture.cameras_dialog import CamerasDialog
from studio.ui.capture.campaign_panel import CampaignPanel
from studio.ui.capture.conditions_panel import ConditionsPanel
from studio.ui.capture.custom_asset_dialog import CustomAssetDialog
from studio.ui.capture.detector_panel import DetectorPanel
from studio.ui.capture.flight_panel import FlightPanel
from studio.ui.capture.panel import SideColumn
from studio.ui.capture.plan_dialog import SCENE_PLAN_NAME, PlanDialog
from studio.ui.capture.preset_panel import PresetPanel
from studio.ui.capture.preview import LOADING_TEXT, PreviewController
from studio.ui.capture.recorder import Recorder
from studio.ui.capture.recordings_dialog import RecordingsDialog
from studio.ui.capture.simulator_panel import SimulatorPanel
from studio.ui.capture.site_map import SiteMap
from studio.ui.capture.site_panel import SitePanel
from studio.ui.capture.views import LiveViews
from studio.ui.messages import show_error
from studio.ui.settings import load_project_model, set_project_setting
from studio.ui.tab import Tab
from studio.ui.tasks import TaskBar
from studio.ui.widgets import EmptyState, create_action, create_label, create_row, create_tool_button

STATE_REFRESH_INTERVAL_MS, MAP_REFRESH_INTERVAL_MS = 250, 100
_SCENE_SETTING = "live scene"
_READ_ONLY_TEXT = "This project is read-only. To record or run a plan, work on a copy."


class CaptureTab(Tab):
    def __init__(self, project: Project, tasks: TaskBar, session: LiveSession | None = None) -> None:
        super().__init__()
        self._project, self._tasks, self._was_shown = project, tasks, False
        self.session = session = session or LiveSession()
        if scenario := load_project_model(project.directory, _SCENE_SETTING, Scenario):
            session.scenario = scenario  # validated against the project's catalogue when the preview starts
        if cameras := load_cameras(project):
            session.set_cameras(cameras)
        self.preview = PreviewController(self, project.directory, session)
        self.views, self.site_map = LiveViews(session.scenario.rig), SiteMap(session)
        self.no_preview_page = EmptyState("No preview", "", "Try again", self.preview.start)
        self.recorder, self.campaign = Recorder(session, tasks, project.read_only), CampaignPanel(tasks)
        self.simulator, self.presets = SimulatorPanel(project, session), PresetPanel(project, session)
        self._panels = (
            SitePanel(session),
            ConditionsPanel(session),
            FlightPanel(session),
            CameraEffectsPanel(session),
        )
        self.site, self.conditions, self.flights, self.camera_effects = self._panels
        self.detector = DetectorPanel(project, session, lambda: self.preview.latest_frame)
        self.count_label = create_label()
        self.rate_label = create_label()
        self.notes_label = create_label(wrap=True)
        self._create_actions()
        self._build_layout()
        self._connect_signals()
        self.recorder.set_available(False)
        self._reload_panels()

    def _create_actions(self) -> None:
        self.show_boxes_action = self._create_view_action("Show &Boxes", "Ctrl+B", "Boxes")
        self.show_masks_action = self._create_view_action("Show &Masks", "Ctrl+M", "Masks")
        self.show_strip_action = self._create_view_action("Show as a 360° &Strip", "Ctrl+L", "360° strip")
        self.show_boxes_action.setChecked(True)
        self.run_plan_action = create_action(
            self, "Run P&lan…", self._open_plan_dialog, "Ctrl+Shift+R", button_text="Run plan…"
        )
        self.more_like_this_action = create_action(
            self, "Capture More Like &This…", self._open_scene_plan, button_text="Capture more like this…"
        )
        self.more_like_this_action.setToolTip(
            "Run a plan that varies this scene's flights, weather and light"
        )
        self.recordings_action = create_action(
            self, "Re&cordings and Campaigns…", self._open_recordings_dialog, button_text="Recordings…"
        )
        self.recordings_action.setToolTip("Replay, review, rename or remove a recording or campaign")
        self.menu_groups = [
            [self.recorder.record_action, self.recorder.pause_action, self.recorder.discard_action],
            [self.show_boxes_action, self.show_masks_action, self.show_strip_action],
            [self.run_plan_action, self.more_like_this_action, self.recordings_action],
        ]

    def _connect_signals(self) -> None:
        self.preview.started.connect(self._show_preview)
        self.preview.stopped.connect(self._show_no_preview)
        self.preview.frame_ready.connect(self._show_latest_frame)
        self.show_strip_action.toggled.connect(self.views.set_strip_layout)
        self.views.layout_changed.connect(self._request_views)
        for signal in (self.views.actor_clicked, self.site_map.actor_clicked):
            signal.connect(self.flights.actor_combo.setCurrentText)
        self.site_map.path_dragged.connect(self.flights.show_actor)
        self.detector.tracks_changed.connect(self.views.set_tracks)
        self.presets.restored.connect(self._reload_panels)
        self.flights.actor_selected.connect(self.site_map.select_actor)
        self.flights.actor_selected.connect(self.views.select_actor)
        self.recorder.recording_changed.connect(self.views.set_recording)
        self.simulator.simulator_selected.connect(self.preview.set_simulator)
        self.simulator.simulator_unavailable.connect(self.preview.clear_simulator)
        self.simulator.cameras_button.clicked.connect(self._open_cameras_dialog)
        self.simulator.add_asset_button.clicked.connect(self._open_custom_asset_dialog)
        self.site.save_site_button.clicked.connect(self.simulator.save_site)
        self.campaign.ended.connect(self._handle_campaign_end)
        for interval, slot in (
            (STATE_REFRESH_INTERVAL_MS, self._show_state),
            (MAP_REFRESH_INTERVAL_MS, self.site_map.update),
        ):
            timer = QTimer(self, interval=interval)
            timer.timeout.connect(slot)
            timer.start()

    def _build_layout(self) -> None:
        self._preview_stack = QStackedWidget()
        self._preview_stack.addWidget(self.views)
        self._preview_stack.addWidget(self.no_preview_page)
        preview_layout = QVBoxLayout(preview_pane := QWidget())
        preview_layout.addWidget(self._preview_stack, 1)
        preview_layout.addWidget(self.notes_label)
        flight_layout = create_row(self.site_map, self.flights)
        flight_layout.setStretch(0, 1)
        self.flights.setFixedWidth(24 * self.fontMetrics().height())
        (flight_pane := QWidget()).setLayout(flight_layout)
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.setChildrenCollapsible(False)
        for pane, layout in ((preview_pane, preview_layout), (flight_pane, flight_layout)):
            layout.setContentsMargins(0, 0, 0, 0)
            splitter.addWidget(pane)
        splitter.setSizes([6200, 3800])
        main_layout = QVBoxLayout()
        view_actions = self.show_boxes_action, self.show_masks_action, self.show_strip_action
        main_layout.addLayout(
            create_row(
                self.recorder,
                None,
                create_tool_button(self.recordings_action),
                None,
                *map(create_tool_button, view_actions),
            )
        )
        main_layout.addWidget(splitter, 1)
        main_layout.addLayout(create_row(self.count_label, None, self.rate_label))

        plan_buttons = create_row(
            create_tool_button(self.run_plan_action), create_tool_button(self.more_like_this_action), None
        )
        side_column = SideColumn(
            plan_buttons,
            self.campaign,
            self.simulator,
            self.site,
            self.conditions,
            self.presets,
            self.detector,
            self.camera_effects,
        )
        self.setLayout(create_row(main_layout, side_column))

    def refresh(self) -> None:
        self.detector.reload()
        self.recorder.refresh_stored_source(self._project)
        for dialog in self.findChildren(RecordingsDialog):
            dialog.refresh()
        self._request_views()

    def open_plan(self, name: str, seed: int) -> None:
        """Open the plan dialog with the plan `name` and `seed` selected.

        If no plan can run now, post a status bar message instead.
        """
        if dialog := self._open_plan_dialog():
            dialog.select_plan(name)
            dialog.seed.setValue(seed)
        else:
            self._tasks.message_posted.emit(
                f"The plan {name} is saved. Select it under Run plan, with seed {seed}."
            )

    def showEvent(self, event: QShowEvent) -> None:
        if not self._was_shown:  # the renderer and the detector start only when the tab is first shown
            self._was_shown = True
            self.preview.start()
        super().showEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self.session.disable_preview()
        if self.session.simulator.kind == "builtin":
            scenario_json = self.session.create_snapshot().model_dump_json()
            set_project_setting(self._project.directory, _SCENE_SETTING, scenario_json)

    def _request_views(self) -> None:
        if self.isVisible():
            self.session.enable_preview(
                self.views.visible_cameras, self.views.get_view_width(), self.show_masks_action.isChecked()
            )

    def _show_preview(self) -> None:
        self._reload_panels()
        self.detector.restart_detection()
        self.views.clear(LOADING_TEXT)
        self._preview_stack.setCurrentWidget(self.views)
        self.recorder.set_available(True)
        self._show_state()

    def _show_no_preview(self, title: str, reason: str, can_retry: bool) -> None:
        self.recorder.set_available(False)
        self.detector.stop_detection()
        self.no_preview_page.title_label.setText(title)
        self.no_preview_page.text_label.setText(reason)
        self.no_preview_page.button.setVisible(can_retry)
        self._preview_stack.setCurrentWidget(self.no_preview_page)
        self._show_state()

    def _reload_panels(self) -> None:
        for panel in self._panels:
            panel.reload()
        self.site_map.zoom_to_fit()

    def _open_cameras_dialog(self) -> None:
        dialog = CamerasDialog(self, self._project, self.session)
        dialog.changed.connect(self._reload_panels)
        dialog.open()

    def _open_recordings_dialog(self) -> None:
        self.capture_requested.emit()  # only the visible tab is refreshed when the database changes
        dialog = RecordingsDialog(self, self._project, self._tasks)
        dialog.review_requested.connect(self.review_requested)
        dialog.scene_requested.connect(self._load_scene)
        dialog.open()

    def _load_scene(self, scenario: Scenario) -> None:
        try:
            self.session.restore_scenario(scenario)
        except StudioError as error:
            show_error(self, error)
        self._reload_panels()

    def _open_custom_asset_dialog(self) -> None:
        dialog = CustomAssetDialog(self, self._tasks)
        dialog.asset_added.connect(self.preview.show_asset)
        dialog.open()

    def _show_latest_frame(self) -> None:
        if (frame := self.preview.latest_frame) and frame is not self.views.frame:
            self.views.show_frame(frame)

    def _show_state(self) -> None:
        if self.session.route_generated_paths():
            self.flights.show_actor()
        session, rig, rate = self.session, self.session.scenario.rig, self.views.get_frame_rate()
        is_running, is_read_only = self.preview.is_running, self._project.read_only
        self.count_label.setText(
            self.recorder.describe_recording()
            or (_READ_ONLY_TEXT if is_read_only else f"Record stores {rig.summary}.")
        )
        rate_text = (
            "Paused" if session.paused else f"{rate:.{0 if rate >= 5 else 1}f} frames/s" if rate else ""
        )
        self.rate_label.setText(rate_text if is_running else "")
        self.simulator.show_transient_status(session.status if is_running else "")
        notes = [note for note in session.notes if note not in session.unsupported_conditions.values()]
        self.notes_label.setText(" ".join(notes))
        self.notes_label.setVisible(bool(notes) and self.preview.is_simulator_ready)
        self.conditions.show_limitations()
        self.campaign.show_progress()
        for panel in (*self._panels, self.presets, self.site_map):
            panel.setEnabled(is_running)
        self.simulator.controls.setEnabled(not (self.recorder.is_busy or self.campaign.is_running))
        is_simulator_busy = self.recorder.is_busy and session.simulator.exclusive
        for action in (self.run_plan_action, self.more_like_this_action):
            action.setEnabled(
                self.preview.is_simulator_ready
                and not (self.campaign.is_running or is_simulator_busy or is_read_only)
            )

    def _create_view_action(self, text: str, shortcut: str, button_text: str) -> QAction:
        action = create_action(self, text, self._apply_view_options, shortcut, button_text=button_text)
        action.setCheckable(True)
        return action

    def _apply_view_options(self) -> None:
        self.views.show_boxes = self.show_boxes_action.isChecked()
        self.views.update()
        self._request_views()

    def _open_plan_dialog(self) -> PlanDialog | None:
        self.capture_requested.emit()  # showing the tab loads the project's custom assets
        self._show_state()
        if not self.run_plan_action.isEnabled():
            return None
        dialog = PlanDialog(self, self._project, self.session.simulator, self.session.scenario)
        dialog.plan_submitted.connect(self._run_plan)
        dialog.open()
        return dialog

    def _open_scene_plan(self) -> None:
        if dialog := self._open_plan_dialog():
            dialog.select_plan(SCENE_PLAN_NAME)

    def _run_plan(self, plan: Plan, image_count: int, seed: int, cluster_address: str) -> None:
        self.campaign.start_campaign(plan, image_count, seed, cluster_address, self.session.simulator)
        if self.session.simulator.exclusive:
            reason = "The preview returns when it is done. Its images are in Review."
            self.preview.stop("Capturing the plan", reason)
        elif not cluster_address:
            # Local workers have low priority, so an animated preview would take their CPU time.
            self.recorder.auto_pause()
        self._show_state()

    def _handle_campaign_end(self) -> None:
        self.recorder.auto_resume()
        if self.session.simulator.exclusive:
            self.preview.start()
