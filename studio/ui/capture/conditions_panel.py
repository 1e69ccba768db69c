"""The panel that controls weather and lighting."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QMenu, QToolButton

from studio.capture.live.session import LiveSession
from studio.capture.scene.conditions import FOG_LEVELS, SNOW_LEVELS
from studio.ui.capture.panel import SessionPanel
from studio.ui.value_formats import DEGREES, PERCENT, HourFormat
from studio.ui.widgets import ValueSlider, create_action, create_label


class ConditionsPanel(SessionPanel):
    def __init__(self, session: LiveSession) -> None:
        super().__init__("Weather and light", session)
        self.step_buttons = {
            "fog": self._create_step_button("fog", FOG_LEVELS),
            "snow": self._create_step_button("snow", SNOW_LEVELS),
        }
        for title, field, slider in (
            ("Fog", "fog", ValueSlider(0, 1, 0.01, PERCENT)),
            ("Snow", "snow", ValueSlider(0, 1, 0.01, PERCENT)),
            ("Rain", "rain", ValueSlider(0, 1, 0.01, PERCENT)),
            ("Cloud", "cloud", ValueSlider(0, 1, 0.01, PERCENT)),
            ("Time of day", "hour", ValueSlider(4, 20, 1 / 12, HourFormat())),
            ("Sun azimuth", "sun_turn_deg", ValueSlider(-180, 180, 5, DEGREES)),
            ("Sunlight", "sun_strength", ValueSlider(0, 2, 0.05, PERCENT)),
        ):
            extra_widgets = [self.step_buttons[field]] if field in self.step_buttons else []
            self.add_slider(title, field, slider, session.set_conditions, *extra_widgets)
        self.limitations_label = create_label(wrap=True)
        self.limitations_label.setForegroundRole(QPalette.ColorRole.PlaceholderText)
        self.form.addRow(self.limitations_label)

    def reload(self) -> None:
        self.set_slider_values(self.session.scenario.conditions)
        self.show_limitations()

    def show_limitations(self) -> None:
        """Disable the controls that the simulator does not support, and display the reasons."""
        reasons = self.session.unsupported_conditions
        for field, slider in self.sliders.items():
            slider.setEnabled(field not in reasons)
            slider.setToolTip(reasons.get(field, ""))
        for field, button in self.step_buttons.items():
            button.setEnabled(field not in reasons)
        self.limitations_label.setText(" ".join(dict.fromkeys(reasons.values())))
        self.form.setRowVisible(self.limitations_label, bool(reasons))

    def _create_step_button(self, field: str, levels: Sequence[float]) -> QToolButton:
        button, menu = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup), QMenu(self)
        button.setText("Steps")
        button.setToolTip(f"The levels of {field} in the SimD3 paper")
        menu.addActions(
            [
                create_action(self, PERCENT.format_value(level), partial(self._set_condition, field, level))
                for level in (0, *levels)
            ]
        )
        button.setMenu(menu)
        return button

    def _set_condition(self, field: str, level: float) -> None:
        self.session.set_conditions(**{field: level})
        self.reload()
