"""The panel that edits the flight of each drone, bird, flock and distractor."""

from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QSpinBox

from studio.capture.live.session import LiveSession
from studio.capture.scene.actors import MAX_FLOCK_SIZE, ActorKind
from studio.ui.capture.panel import SessionPanel
from studio.ui.value_formats import METRES, NumberFormat
from studio.ui.widgets import ValueSlider, create_combo_box, create_push_button, create_row

_ACTOR_KINDS: tuple[ActorKind, ...] = ("drone", "bird", "flock", "distractor")
_NO_PAYLOAD = "no payload"
_UNUSED_FIELDS_BY_PATH_KIND = {
    "circle": {"climb_m"},
    "hover": {"climb_m", "speed_m_s", "clockwise"},
    "rest": {"climb_m", "speed_m_s"},
}


class FlightPanel(SessionPanel):
    actor_selected = Signal(str)

    def __init__(self, session: LiveSession) -> None:
        super().__init__("Flights", session)
        self.actor_combo, self.model_combo, self.path_kind_combo, self.payload_combo = map(
            create_combo_box, ("Actor", "Model", "Path", "Payload")
        )
        self.flock_size = QSpinBox(minimum=2, maximum=MAX_FLOCK_SIZE, suffix=" birds")
        self.flock_size.setKeyboardTracking(False)
        self.flock_size.setFixedHeight(self.payload_combo.sizeHint().height())
        self.clockwise = QCheckBox("Clockwise")
        self.remove_button = create_push_button("Remove", self._remove_actor)
        self.add_buttons = {
            kind: create_push_button(kind.capitalize(), partial(self._add_actor, kind))
            for kind in _ACTOR_KINDS
        }
        self.actor_combo.setPlaceholderText("None")
        self.form.addRow("Actor", actor_row := create_row(self.actor_combo, self.remove_button))
        actor_row.setStretch(0, 1)
        self.form.addRow("Model", create_row(self.model_combo, self.payload_combo, self.flock_size))
        self.form.addRow("Path", path_row := create_row(self.path_kind_combo, self.clockwise))
        path_row.setStretch(0, 1)
        for title, field, slider in (
            ("Radius", "radius_m", ValueSlider(3, 200, 1, METRES)),
            ("Altitude", "altitude_m", ValueSlider(1, 120, 0.5, METRES)),
            ("Climb", "climb_m", ValueSlider(0, 60, 0.5, METRES)),
            ("Speed", "speed_m_s", ValueSlider(0, 30, 0.5, NumberFormat(" m/s"))),
        ):
            self.add_slider(title, field, slider, self._update_path)
        self.form.addRow("Add", create_row(*self.add_buttons.values()))
        for kind, button in self.add_buttons.items():
            button.setMinimumWidth(button.fontMetrics().horizontalAdvance(f"M{button.text()}"))
            button.setAccessibleName(f"Add {kind}")

        self.actor_combo.currentTextChanged.connect(self.show_actor)
        self.model_combo.textActivated.connect(partial(self._edit_actor, session.set_model))
        self.path_kind_combo.textActivated.connect(partial(self._edit_actor, session.set_path_kind))
        self.payload_combo.textActivated.connect(
            lambda name: self._edit_actor(
                session.update_actor, payload=name if self.payload_combo.currentIndex() else None
            )
        )
        self.flock_size.valueChanged.connect(
            lambda count: self._edit_actor(session.update_actor, members=count)
        )
        self.clockwise.clicked.connect(lambda clockwise: self._update_path(clockwise=clockwise))

    def reload(self) -> None:
        with QSignalBlocker(self.actor_combo):
            self.actor_combo.clear()
            self.actor_combo.addItems([actor.name for actor in self.session.scenario.actors])
            self.actor_combo.setCurrentIndex(0)
        self.show_actor()

    def show_actor(self) -> None:
        name, session = self.actor_combo.currentText(), self.session
        actor = session.get_actor(name) if name else None
        for control in (self.actor_combo, self.model_combo, self.path_kind_combo, self.remove_button):
            control.setEnabled(bool(actor))
        for field, path_control in {**self.sliders, "clockwise": self.clockwise}.items():
            path_control.setEnabled(
                actor is not None and field not in _UNUSED_FIELDS_BY_PATH_KIND.get(actor.path.kind, ())
            )
        capabilities = session.simulator.capabilities
        self.payload_combo.setVisible(bool(actor and actor.kind == "drone"))
        self.flock_size.setVisible(bool(actor and actor.members))
        self.payload_combo.setEnabled(bool(actor and actor.kind == "drone" and capabilities.payloads))
        for combo_box in (self.model_combo, self.path_kind_combo, self.payload_combo):
            combo_box.clear()
        if actor:
            payloads = capabilities.payloads or filter(None, [actor.payload])
            for combo_box, choices, current_text in (
                (
                    self.model_combo,
                    [model.name for model in session.get_available_models(actor.kind, name)],
                    actor.model,
                ),
                (self.path_kind_combo, capabilities.get_path_kinds(actor.kind), actor.path.kind),
                (self.payload_combo, [_NO_PAYLOAD, *payloads], actor.payload or _NO_PAYLOAD),
            ):
                combo_box.addItems(choices)
                combo_box.setCurrentText(current_text)
            with QSignalBlocker(self.flock_size):
                self.flock_size.setValue(actor.members)
            self.clockwise.setChecked(actor.path.clockwise)
            self.set_slider_values(actor.path)
        for kind, button in self.add_buttons.items():
            button.setEnabled(bool(session.get_available_models(kind)))
            button.setToolTip("" if button.isEnabled() else f"The simulator has no unused {kind}.")
        self.actor_selected.emit(name)

    def _edit_actor(self, edit_function: Any, *values: object, **fields: object) -> None:
        edit_function(self.actor_combo.currentText(), *values, **fields)
        self.show_actor()

    def _update_path(self, **changes: object) -> None:
        self.session.update_path(self.actor_combo.currentText(), **changes)

    def _add_actor(self, kind: ActorKind) -> None:
        name = self.session.add_actor(kind).name
        self.actor_combo.addItem(name)
        self.actor_combo.setCurrentText(name)

    def _remove_actor(self) -> None:
        self.session.remove_actor(self.actor_combo.currentText())
        self.reload()
