"""The panel that selects the simulator and connects to AirSim."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QFileDialog,
    QGroupBox,
    QLineEdit,
    QMenu,
    QPushButton,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from studio.capture.airsim.address import DEFAULT_HOST, DEFAULT_PORT, Address
from studio.capture.airsim.connection import (
    SimulatorInfo,
    configure_airsim,
    find_sites,
    inspect_airsim,
)
from studio.capture.airsim.dialects import DIALECTS, Dialect
from studio.capture.airsim.settings import build_settings_error, format_settings
from studio.capture.airsim.setup import AirSimSetup, load_setup, save_setup
from studio.capture.live.session import LiveSession
from studio.capture.rendering.simulator import SimulatorSpec
from studio.dataset.database.project import Project
from studio.dataset.files import write_atomic
from studio.errors import describe_error
from studio.jobs import Job
from studio.ui.capture.setup_dialog import SetupDialog
from studio.ui.messages import prompt_for_name
from studio.ui.settings import get_settings
from studio.ui.tasks import BackgroundTask, ProjectTask
from studio.ui.widgets import create_action, create_combo_box, create_label, create_push_button, create_row

NOT_CONNECTED_TEXT = (
    "Save a settings file from the Simulator panel, start AirSim with it, then press Connect."
)


class SimulatorPanel(QGroupBox):
    simulator_selected = Signal(object, str)  # a simulator, and the site to start at
    simulator_unavailable = Signal(str)  # the reason that no simulator is available

    def __init__(self, project: Project, session: LiveSession) -> None:
        super().__init__("Simulator")
        self._project, self._session = project, session
        self._simulator_info: SimulatorInfo | None = None
        self._connect_task: BackgroundTask | None = None
        self.kind = create_combo_box("Simulator", ["Built-in", "AirSim"])
        self.host = QLineEdit(str(get_settings().value("airsim/host", DEFAULT_HOST)), placeholderText="Host")
        self.port = QSpinBox(minimum=1, maximum=65535)
        self.port.setValue(cast(int, get_settings().value("airsim/port", DEFAULT_PORT, int)))
        self.host.setAccessibleName("Host")
        self.port.setAccessibleName("Port")
        self.cameras_button = QPushButton("Cameras…")
        self.cameras_button.setToolTip("Their number, image size and field of view")
        self.connect_button = create_push_button("Connect", self._toggle_connection)
        self.edit_setup_button = create_push_button("Actors and sites…", self._edit_setup)
        self.status = create_label(wrap=True)
        self.add_asset_button = QPushButton("Add your own…")
        self.add_asset_button.setToolTip("An airframe, a payload, or photographs of your site")
        settings_file = QPushButton("Settings file")
        settings_file.setMenu(menu := QMenu(self))
        menu.addActions(
            [
                create_action(self, f"For {dialect.title}…", partial(self._save_settings, dialect))
                for dialect in DIALECTS.values()
            ]
        )

        self._airsim_controls = QWidget()
        airsim_layout = QVBoxLayout(self._airsim_controls)
        airsim_layout.setContentsMargins(0, 0, 0, 0)
        airsim_layout.addLayout(create_row(self.host, self.port, self.connect_button))
        airsim_layout.addLayout(create_row(self.edit_setup_button, settings_file))
        self.controls = QWidget()
        controls = QVBoxLayout(self.controls)
        controls.setContentsMargins(0, 0, 0, 0)
        controls.addLayout(first_row := create_row(self.kind, self.cameras_button, self.add_asset_button))
        self.kind.setMinimumContentsLength(6)
        first_row.setStretch(0, 1)
        controls.addWidget(self._airsim_controls)
        layout = QVBoxLayout(self)
        layout.addWidget(self.controls)
        layout.addWidget(self.status)
        self.kind.currentIndexChanged.connect(self._switch_simulator)
        self.host.returnPressed.connect(self.connect_button.click)
        self._show_state("")

    def save_site(self) -> None:
        site = self._session.scenario.site

        def save(name: str) -> None:
            setup = load_setup(self._project)
            self._save_setup(setup.replace(sites={**setup.sites, name: site.spot}), site=name)

        prompt_for_name(
            self,
            "Save Site",
            "Name this site. An existing site of that name is moved here.",
            site.environment,
            save,
        )

    def _switch_simulator(self) -> None:
        self._disconnect()
        if self.kind.currentIndex() == 0:
            self.simulator_selected.emit(SimulatorSpec(), "")

    def _toggle_connection(self) -> None:
        if self._simulator_info or self._connect_task:
            self._disconnect()
            return
        address = Address(self.host.text().strip() or DEFAULT_HOST, self.port.value())
        rig = self._session.scenario.rig
        get_settings().setValue("airsim/host", address.host)
        get_settings().setValue("airsim/port", address.port)
        task = self._connect_task = BackgroundTask(self, partial(inspect_airsim, address, rig))
        task.succeeded.connect(partial(self._handle_inspection_result, task))
        task.failed.connect(partial(self._handle_inspection_result, task))
        task.start()
        self._show_state("Connecting…")
        self.simulator_unavailable.emit(f"Connecting to AirSim at {address}…")

    def _disconnect(self, reason: str = NOT_CONNECTED_TEXT) -> None:
        if self._connect_task:
            self._connect_task.stop()
        self._simulator_info = self._connect_task = None
        self._show_state("Not connected")
        self.simulator_unavailable.emit(reason)

    def _handle_inspection_result(self, task: BackgroundTask, result: SimulatorInfo | Exception) -> None:
        if task.job.is_stopping:
            return
        if isinstance(result, Exception):
            self._disconnect(describe_error(result) or repr(result))
        elif result.problems:
            self._disconnect(str(build_settings_error(result.address, result.problems)))
        else:
            self._simulator_info, self._connect_task = result, None
            self._configure_simulator()

    def _configure_simulator(self, site: str = "", should_find_sites: bool = False) -> None:
        """Build the simulator's spec on a thread, since that may search the level for sites."""
        if not (simulator_info := self._simulator_info):
            return
        if self._connect_task:
            self._connect_task.stop()
        rig = self._session.scenario.rig

        def configure(project: Project, job: Job) -> SimulatorSpec:
            if should_find_sites:
                find_sites(project, simulator_info, rig, job)
            # No retry timeout, because the operator can press Stop.
            return configure_airsim(project, simulator_info, rig, job, retry_timeout_s=math.inf)

        task = self._connect_task = ProjectTask(self, self._project.directory, configure)
        task.succeeded.connect(partial(self._handle_configuration_result, task, site))
        task.failed.connect(partial(self._handle_configuration_result, task, site))
        self._show_state("Connecting…")
        self.simulator_unavailable.emit("Setting up the level. Finding its open sites can take a minute.")
        task.start()

    def _handle_configuration_result(
        self, task: BackgroundTask, site: str, result: SimulatorSpec | Exception
    ) -> None:
        if task.job.is_stopping or not (simulator_info := self._simulator_info):
            return
        self._connect_task = None
        warnings = simulator_info.get_warnings(load_setup(self._project))
        self._show_state("; but ".join([f"Connected to {simulator_info.dialect.title}", *warnings]))
        if isinstance(result, Exception):
            self.simulator_unavailable.emit(describe_error(result) or repr(result))
            return
        offered_classes = {model.actor_class for model in result.capabilities.models}
        notes = (
            f"No {actor_class} has a role, so none will fly. Select one under Actors and sites."
            for actor_class in ("drone", "bird")
            if actor_class not in offered_classes
        )
        self.simulator_selected.emit(replace(result, notes=(*result.notes, *notes)), site)

    def _edit_setup(self) -> None:
        if self._simulator_info:
            dialog = SetupDialog(self, load_setup(self._project), self._simulator_info)
            dialog.saved.connect(self._save_setup)
            dialog.open()

    def _save_setup(self, setup: AirSimSetup, should_find_sites: bool = False, site: str = "") -> None:
        save_setup(self._project, setup)
        self._configure_simulator(site, should_find_sites)

    def _save_settings(self, dialect: Dialect) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save the Simulator's Settings", "settings.json")[0]:
            text = format_settings(dialect, self._session.scenario.rig, self.port.value())
            write_atomic(Path(path), text.encode())
            if not (self._simulator_info or self._connect_task):
                self.simulator_unavailable.emit(
                    f'Start the simulator with -settings="{Path(path)}", then press Connect.'
                )

    def _show_state(self, status: str) -> None:
        for widget in (self._airsim_controls, self.status):
            widget.setVisible(self.kind.currentIndex() == 1)
        self.add_asset_button.setVisible(self.kind.currentIndex() == 0)
        self.connect_button.setText(
            "Disconnect" if self._simulator_info else "Cancel" if self._connect_task else "Connect"
        )
        for field in (self.host, self.port, self.cameras_button):
            field.setEnabled(not (self._simulator_info or self._connect_task))
        self.edit_setup_button.setEnabled(bool(self._simulator_info and not self._connect_task))
        self._connection_status = status
        self.show_transient_status("")

    def show_transient_status(self, message: str) -> None:
        """Show `message`, such as a lost connection, in the status label.

        If `message` is empty or no simulator is connected, show the connection status instead.
        """
        self.status.setText(
            f"{message[0].upper()}{message[1:]}…"
            if message and self._simulator_info
            else self._connection_status
        )
