"""The base class, fields and scrolling column of the Capture tab's control panels."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QFrame,
    QGroupBox,
    QLayout,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from studio.capture.live.session import LiveSession
from studio.ui.widgets import ValueSlider, create_row


class SessionPanel(QGroupBox):
    """A form of controls that edit a `LiveSession`."""

    def __init__(self, title: str, session: LiveSession) -> None:
        super().__init__(title)
        self.session = session
        self.sliders: dict[str, ValueSlider] = {}
        self.form = QFormLayout(self)
        self.form.setSpacing(4)  # nested layouts inherit only a uniform spacing
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add_slider(
        self,
        title: str,
        field: str,
        slider: ValueSlider,
        setter: Callable[..., object],
        *extra_widgets: QWidget,
    ) -> None:
        """Add a form row labelled `title` that contains `slider` and `extra_widgets`.

        A change of `slider` calls `setter` with the new value as the keyword argument named by `field`.
        """
        slider.changed.connect(lambda value: setter(**{field: value}))
        slider.set_accessible_name(title)
        self.sliders[field] = slider
        self.form.addRow(title, create_row(slider, *extra_widgets))

    def set_slider_values(self, source: object) -> None:
        """Set each slider to the attribute of `source` that has the slider's field name."""
        for field, slider in self.sliders.items():
            slider.set_value(getattr(source, field))


# The label, unit suffix and maximum magnitude of each `RigPlacement` field.
PLACEMENT_FIELDS = {
    "north_m": ("North", " m", 100_000),
    "east_m": ("East", " m", 100_000),
    "ground_m": ("Ground", " m", 100_000),
    "heading_deg": ("Heading", "°", 360),
}


def create_placement_spin_box(field: str, value: float = 0) -> QDoubleSpinBox:
    name, unit, limit = PLACEMENT_FIELDS[field]
    spin_box = QDoubleSpinBox(prefix=f"{name} ", suffix=unit, decimals=1, minimum=-limit, maximum=limit)
    spin_box.setValue(value)
    spin_box.setKeyboardTracking(False)  # otherwise typing 120 would also emit 1 and 12
    spin_box.setAccessibleName(name)
    spin_box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    spin_box.setMinimumWidth(spin_box.fontMetrics().horizontalAdvance("Ground -00.0 m___"))
    return spin_box


class SideColumn(QScrollArea):
    """A fixed-width column of `panels`, which scrolls on a small screen."""

    def __init__(self, header_layout: QLayout, *panels: QWidget) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFixedWidth(25 * self.fontMetrics().height())
        layout = QVBoxLayout(content := QWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(header_layout)
        for panel in panels:
            layout.addWidget(panel)
        layout.addStretch()
        self.setWidget(content)
        wheel_filter = _WheelEventFilter(self)
        for control in content.findChildren(QWidget):
            if isinstance(control, QComboBox | QAbstractSpinBox | QSlider):
                control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
                control.installEventFilter(wheel_filter)


class _WheelEventFilter(QObject):
    """Ignores wheel events on unfocused controls, so that scrolling the column changes no value."""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel and isinstance(watched, QWidget) and not watched.hasFocus():
            event.ignore()
            return True
        return False
