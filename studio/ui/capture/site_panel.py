"""The panel that selects the site and positions the rig."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QPushButton

from studio.capture.live.session import LiveSession
from studio.ui.capture.panel import PLACEMENT_FIELDS, SessionPanel, create_placement_spin_box
from studio.ui.value_formats import DEGREES, METRES
from studio.ui.widgets import ValueSlider, create_combo_box, create_push_button, create_row


class SitePanel(SessionPanel):
    """A panel that regenerates a procedural site, or positions the camera rig in an AirSim level."""

    def __init__(self, session: LiveSession) -> None:
        super().__init__("Site", session)
        self.environment = create_combo_box("Environment")
        self.environment.textActivated.connect(self._select_site)
        self.new_site_button = create_push_button(
            "New site", lambda: self._select_site(self.environment.currentText())
        )
        self.new_site_button.setToolTip(
            "Generate another site. Validation needs recordings from several sites."
        )
        self.save_site_button = QPushButton("Save as…")
        self.save_site_button.setToolTip("Save this site in the project, for recordings and plans")
        self.form.addRow(create_row(self.environment, self.new_site_button, self.save_site_button))
        self.placement_fields = {field: create_placement_spin_box(field) for field in PLACEMENT_FIELDS}
        for field, spin_box in self.placement_fields.items():
            spin_box.valueChanged.connect(
                lambda value, field=field: session.update_placement(**{field: value})
            )
        spin_boxes = list(self.placement_fields.values())
        self._placement_rows = [create_row(*spin_boxes[:2]), create_row(*spin_boxes[2:])]
        for row in self._placement_rows:
            self.form.addRow(row)
        self.add_slider("Rig height", "height_m", ValueSlider(1, 40, 0.5, METRES), session.set_rig)
        tilt_slider = ValueSlider(-20, 60, 1, DEGREES)
        self.add_slider(
            "Tilt", "tilt_deg", tilt_slider, lambda tilt_deg: session.set_rig(tilt_deg=[tilt_deg])
        )

    def reload(self) -> None:
        site, rig = self.session.scenario.site, self.session.scenario.rig
        self.environment.clear()
        self.environment.addItems([site.environment for site in self.session.simulator.capabilities.sites])
        self.environment.setCurrentText(site.environment)
        self.new_site_button.setVisible(site.spot is None)
        self.save_site_button.setVisible(site.spot is not None)
        for row in self._placement_rows:
            self.form.setRowVisible(row, site.spot is not None)
        for field, spin_box in self.placement_fields.items():
            with QSignalBlocker(spin_box):
                spin_box.setValue(getattr(site.spot, field, 0))
        self.sliders["height_m"].set_value(rig.height_m)
        self.sliders["tilt_deg"].set_value(rig.get_tilt_deg(0))

    def _select_site(self, name: str) -> None:
        self.session.move_to_site(name)
        self.reload()
