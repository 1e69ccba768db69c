"""The sliders for brightness and contrast."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSlider, QWidget

from studio.ui.review.views.image_cache import Tone
from studio.ui.widgets import create_label, create_row

MAX_STEPS = 10


class ToneControls(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.brightness = self._make_slider("Brightness", "[ and ]")
        self.contrast = self._make_slider("Contrast", ", and .")
        self.setLayout(
            layout := create_row(create_label("☀"), self.brightness, create_label("◐"), self.contrast)
        )
        layout.setContentsMargins(6, 0, 0, 0)
        self.setFixedSize(layout.sizeHint())

    @property
    def tone(self) -> Tone:
        return Tone(self.brightness.value(), self.contrast.value())

    def step_sliders(self, brightness_steps: int, contrast_steps: int) -> None:
        self.brightness.setValue(self.brightness.value() + brightness_steps)
        self.contrast.setValue(self.contrast.value() + contrast_steps)

    def reset(self) -> None:
        self.step_sliders(-self.brightness.value(), -self.contrast.value())

    def _make_slider(self, name: str, keys: str) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal)
        slider.setRange(-MAX_STEPS, MAX_STEPS)
        slider.setPageStep(1)
        slider.setAccessibleName(name)
        slider.setToolTip(f"{name} ({keys}). B resets both. Only the view changes.")
        slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        slider.setFixedWidth(4 * self.fontMetrics().height())
        slider.valueChanged.connect(self.changed)
        return slider
