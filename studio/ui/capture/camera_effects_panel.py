"""The panel that controls the camera model of the live scene."""

from studio.capture.live.session import LiveSession
from studio.ui.capture.panel import SessionPanel
from studio.ui.value_formats import PERCENT, ExposureFormat, NumberFormat
from studio.ui.widgets import ValueSlider


class CameraEffectsPanel(SessionPanel):
    def __init__(self, session: LiveSession) -> None:
        super().__init__("Camera effects", session)
        self.setToolTip("Double-click a view to see the effects at a larger scale")
        for title, field, slider in (
            ("Blur", "blur_px", ValueSlider(0, 4, 0.1, NumberFormat(" px"))),
            ("Sharpening", "sharpen", ValueSlider(0, 2, 0.05, PERCENT)),
            ("Noise", "noise", ValueSlider(0, 24, 0.5, NumberFormat())),
            ("Exposure", "exposure_s", ValueSlider(0.0002, 0.02, 0.0002, ExposureFormat())),
            ("JPEG quality", "jpeg_quality", ValueSlider(10, 100, 1, NumberFormat(decimals=0))),
        ):
            self.add_slider(title, field, slider, session.set_camera_model)
        self.sliders["exposure_s"].setToolTip("The exposure time in daylight, which sets the motion blur")
        self.sliders["jpeg_quality"].setToolTip("Applies to stored images, not to the preview")

    def reload(self) -> None:
        self.set_slider_values(self.session.scenario.camera_model)
        self.sliders["exposure_s"].setEnabled(self.session.simulator.kind != "airsim")
