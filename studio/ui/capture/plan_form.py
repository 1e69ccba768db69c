"""A form for the most common settings of a capture plan."""

from collections.abc import Callable
from functools import partial, reduce

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFormLayout, QToolButton, QVBoxLayout, QWidget

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.plans.camera_effects import MAX_SHUTTER_SPEED, MIN_SHUTTER_SPEED
from studio.capture.plans.plan import Plan
from studio.capture.scene.actors import ActorClass
from studio.capture.scene.camera_model import MAX_BLUR_PX, MAX_NOISE
from studio.capture.scene.paths import MAX_ALTITUDE_M, MAX_RADIUS_M, MIN_ALTITUDE_M, MIN_RADIUS_M
from studio.capture.scene.rig import (
    MAX_CAMERAS,
    MAX_FOV_DEG,
    MAX_SIDE_PX,
    MAX_TILT_DEG,
    MIN_FOV_DEG,
    MIN_SIDE_PX,
    MIN_TILT_DEG,
)
from studio.ui.capture.plan_fields import (
    WEATHER_NAMES,
    ClockRangeField,
    ClutterShareField,
    MultiSelectField,
    NumberField,
    WeatherWeightsField,
)
from studio.ui.widgets import create_label, create_row


class PlanForm(QWidget):
    """The main settings of a plan, above a collapsed section with further settings."""

    edited = Signal(str, object)  # a dotted key, and its new value

    def __init__(self, capabilities: SimulatorCapabilities) -> None:
        super().__init__()
        self._capabilities = capabilities
        self.fields: dict[str, NumberField | MultiSelectField] = {}
        self.more_button = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.more_button.setText("More settings")
        self.more_button.setAutoRaise(True)
        main_section = _create_columns({self._create_camera_form(): 2, self._create_scene_form(): 3})
        self._more_section = _create_columns(
            {self._create_conditions_form(): 1, self._create_drone_form(): 1, self._create_bird_form(): 1}
        )
        layout = QVBoxLayout(self)
        layout.setSpacing(4)
        for widget in (main_section, self.more_button, self._more_section):
            layout.addWidget(widget)
        layout.addStretch()
        self.more_button.clicked.connect(lambda: self._set_expanded(not self.is_expanded))
        self._set_expanded(False)

    @property
    def is_expanded(self) -> bool:
        return not self._more_section.isHidden()

    def _set_expanded(self, is_expanded: bool) -> None:
        self._more_section.setVisible(is_expanded)
        self.more_button.setArrowType(Qt.ArrowType.DownArrow if is_expanded else Qt.ArrowType.RightArrow)

    def _create_camera_form(self) -> QFormLayout:
        form, site_names = QFormLayout(), [site.environment for site in self._capabilities.sites]
        self._add_field(form, "Environments", "environments", MultiSelectField(site_names))
        camera_fields = {
            "rig.cameras": NumberField(1, 1, MAX_CAMERAS),
            "rig.fov_deg": NumberField(1, MIN_FOV_DEG, MAX_FOV_DEG, "° wide", 1),
        }
        size_fields = {
            f"rig.{side}": NumberField(1, MIN_SIDE_PX, MAX_SIDE_PX, " px") for side in ("width", "height")
        }
        self._add_field_pair(form, "Cameras", camera_fields, "each")
        self._add_field_pair(form, "Image size", size_fields, "by")
        return form

    def _create_scene_form(self) -> QFormLayout:
        add_field = partial(self._add_field, form := QFormLayout())
        target_fields = {
            "drones.radius_m": NumberField(2, MIN_RADIUS_M, MAX_RADIUS_M, " m"),
            "clutter_share": ClutterShareField(),
        }
        self._add_field_pair(form, "Drone distance", target_fields, "  Against scenery")
        add_field("Time of day", "conditions.hour", ClockRangeField())
        add_field("Weather, %", "conditions.weather", WeatherWeightsField())
        return form

    def _create_conditions_form(self) -> QFormLayout:
        add_field = partial(self._add_field, form := QFormLayout())
        for name in (*WEATHER_NAMES[1:], "cloud"):
            add_field(
                name.capitalize(), f"conditions.{name}", NumberField(2, 0, 100, " %", display_scale=100)
            )
        add_field("Blur", "camera_effects.blur_px", NumberField(2, 0, MAX_BLUR_PX, " px", 2))
        add_field("Noise", "camera_effects.noise", NumberField(2, 0, MAX_NOISE, decimals=1))
        add_field("JPEG quality", "camera_effects.jpeg_quality", NumberField(2, 1, 100))
        shutter_field = NumberField(2, MIN_SHUTTER_SPEED, MAX_SHUTTER_SPEED, " s")
        for spin_box in shutter_field.spin_boxes:
            spin_box.setPrefix("1/")
        add_field("Shutter", "camera_effects.shutter_speed", shutter_field)
        add_field("Empty views", "empty_share", NumberField(1, 0, 99, " %", display_scale=100))
        return form

    def _create_drone_form(self) -> QFormLayout:
        add_field = partial(self._add_field, form := self._create_actor_form("drone"))
        payload_names = list(self._capabilities.payloads)
        add_field("    Payloads", "drones.payloads", MultiSelectField(payload_names, "model default"))
        add_field("Rig height", "rig.height_m", NumberField(2, 0.5, 300, " m", 1))
        tilt_fields = {
            "rig.tilt_deg": NumberField(1, MIN_TILT_DEG, MAX_TILT_DEG, "°"),
            "rig.tilt_spread_deg": NumberField(1, 0, 90, "°"),
        }
        self._add_field_pair(form, "Tilt", tilt_fields, "±")
        add_field("Per backdrop", "images_per_backdrop", NumberField(1, 1, 10_000, " images"))
        return form

    def _create_bird_form(self) -> QFormLayout:
        add_field = partial(self._add_field, form := self._create_actor_form("bird"))
        distractor_names = [model.name for model in self._capabilities.get_models("distractor")]
        add_field("    Distance", "birds.radius_m", NumberField(2, MIN_RADIUS_M, MAX_RADIUS_M, " m"))
        add_field("Flocks", "flocks.count", NumberField(2, 0, 100 * self._capabilities.supports_flocks))
        add_field("Distractors", "distractors.count", NumberField(2, 0, 100))
        add_field("    Models", "distractors.models", MultiSelectField(distractor_names, "default"))
        return form

    def _create_actor_form(self, kind: ActorClass) -> QFormLayout:
        add_field = partial(self._add_field, form := QFormLayout())
        model_names = [model.name for model in self._capabilities.get_models(kind)]
        add_field(f"{kind.capitalize()}s", f"{kind}s.count", NumberField(2, 0, 100))
        add_field("    Models", f"{kind}s.models", MultiSelectField(model_names))
        add_field(
            "    Paths", f"{kind}s.paths", MultiSelectField(self._capabilities.get_path_kinds(kind), "none")
        )
        add_field(
            "    Altitude", f"{kind}s.altitude_m", NumberField(2, MIN_ALTITUDE_M, MAX_ALTITUDE_M, " m", 1)
        )
        add_field("    Speed", f"{kind}s.speed_m_s", NumberField(2, 0, 100, " m/s"))
        return form

    def set_plan(self, plan: Plan) -> None:
        overridden_keys = plan.get_overridden_keys()
        for key, field in self.fields.items():
            field.set_value(reduce(getattr, key.split("."), plan))
            field.setEnabled(key not in overridden_keys)
            field.setToolTip(
                "Other keys of the plan override this. Edit them as TOML." if key in overridden_keys else ""
            )

    def _add_field(
        self, form: QFormLayout, title: str, key: str, field: NumberField | MultiSelectField
    ) -> None:
        form.addRow(title, self._register_field(key, field))

    def _add_field_pair(
        self, form: QFormLayout, title: str, fields: dict[str, NumberField], separator_text: str
    ) -> None:
        first_field, second_field = (self._register_field(key, field) for key, field in fields.items())
        form.addRow(title, row := create_row(first_field, create_label(separator_text), second_field))
        for field in fields.values():
            row.setStretchFactor(field, len(field.spin_boxes))

    def _register_field(self, key: str, field: NumberField | MultiSelectField) -> QWidget:
        emit_edited: Callable[[object], None] = partial(self.edited.emit, key)
        field.edited.connect(emit_edited)
        field.setAccessibleName(key)
        self.fields[key] = field
        return field


def _create_columns(stretch_by_form: dict[QFormLayout, int]) -> QWidget:
    (widget := QWidget()).setLayout(layout := create_row(*stretch_by_form))
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(16)
    for form, stretch in stretch_by_form.items():
        form.setSpacing(4)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        layout.setStretchFactor(form, stretch)
    return widget
