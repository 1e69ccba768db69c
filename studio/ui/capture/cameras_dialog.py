"""The dialog that sets the live rig's camera count, resolution and field of view."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QFormLayout, QSpinBox, QWidget

from studio.capture.live.presets import save_cameras
from studio.capture.live.session import LiveSession
from studio.capture.scene.rig import MAX_CAMERAS, MAX_FOV_DEG, MAX_SIDE_PX, MIN_FOV_DEG, MIN_SIDE_PX
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.ui.widgets import Dialog, create_label

_HELP_TEXT = "Cameras are evenly spaced. The project uses them for the preview, recordings and AirSim."


class CamerasDialog(Dialog):
    changed = Signal()

    def __init__(self, parent: QWidget, project: Project, session: LiveSession) -> None:
        super().__init__(parent, "Cameras", "Apply")
        self._project, self._session = project, session
        self.fields: dict[str, QSpinBox | QDoubleSpinBox] = {
            "cameras": QSpinBox(minimum=1, maximum=MAX_CAMERAS),
            "width": QSpinBox(minimum=MIN_SIDE_PX, maximum=MAX_SIDE_PX, suffix=" px"),
            "height": QSpinBox(minimum=MIN_SIDE_PX, maximum=MAX_SIDE_PX, suffix=" px"),
            "fov_deg": QDoubleSpinBox(minimum=MIN_FOV_DEG, maximum=MAX_FOV_DEG, decimals=1, suffix="°"),
        }
        self.message_label = create_label(_HELP_TEXT, wrap=True)
        form = QFormLayout(self)
        titles = "Cameras", "Image width", "Image height", "Horizontal field of view"
        for title, (name, spin_box) in zip(titles, self.fields.items(), strict=True):
            spin_box.setValue(getattr(session.scenario.rig, name))
            form.addRow(title, spin_box)
        form.addRow(self.message_label)
        form.addRow(self.button_box)
        self.fields["cameras"].setFocus()

    def submit(self) -> None:
        fields = {name: spin_box.value() for name, spin_box in self.fields.items()}
        try:
            self._session.set_cameras(fields)
        except StudioError as error:
            self.message_label.setText(str(error))
            return
        self.accept()
        self.changed.emit()
        save_cameras(self._project, fields)
