"""The dialog that edits a project's AirSim roles and sites."""

from functools import partial
from itertools import count
from typing import Any, get_args

from PySide6.QtCore import QSortFilterProxyModel, QStringListModel, Qt, Signal
from PySide6.QtWidgets import (
    QAbstractItemView,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QListView,
    QTableWidget,
    QVBoxLayout,
    QWidget,
)

from studio.capture.airsim.connection import SimulatorInfo
from studio.capture.airsim.setup import (
    AirSimSetup,
    Role,
    RoleKind,
    describe_blueprint_error,
    is_blueprint_name,
    validate_setup,
)
from studio.capture.scene.scenario import RigPlacement
from studio.errors import StudioError
from studio.ui.capture.panel import PLACEMENT_FIELDS, create_placement_spin_box
from studio.ui.widgets import Dialog, create_combo_box, create_label, create_push_button, create_row

_PLACED_SUFFIX, _ASSET_SUFFIX = " (placed)", " (asset)"
_ACTOR_SOURCES = {
    None: "Automatic: the level's if any has a role, otherwise the studio's",
    "studio": "The studio's, drawn into the level's images",
    "level": "The level's own, with the roles below",
}
_PAYLOADS = ("", "box", "bag", "gun", "sprayer")


class _EditorTable(QTableWidget):
    """A table with one row of editor widgets per record. The last cell of a row holds its remove button."""

    def __init__(self, headings: list[str], stretch_column_count: int) -> None:
        super().__init__(0, len(headings) + 1)
        self.editors: list[dict[str, Any]] = []
        self.setHorizontalHeaderLabels([*headings, ""])
        self.verticalHeader().hide()
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        for column in range(stretch_column_count):
            self.horizontalHeader().setSectionResizeMode(column, QHeaderView.ResizeMode.Stretch)

    def add_row(self, editors: dict[str, QWidget]) -> None:
        self.editors.append(editors)
        self.insertRow(self.rowCount())
        for column, widget in enumerate(
            [*editors.values(), create_push_button("Remove", lambda: self.remove_row(editors))]
        ):
            self.setCellWidget(self.rowCount() - 1, column, widget)

    def remove_row(self, editors: dict[str, Any]) -> None:
        self.removeRow(self.editors.index(editors))
        self.editors.remove(editors)

    def get_records(self) -> list[dict[str, Any]]:
        return [
            {field: _get_editor_value(editor) for field, editor in editors.items()}
            for editors in self.editors
        ]


def _get_editor_value(editor: QLabel | QLineEdit | QComboBox | QCheckBox | QDoubleSpinBox) -> object:
    if isinstance(editor, QComboBox):
        return editor.currentText().strip() or None
    if isinstance(editor, QCheckBox):
        return editor.isChecked()
    return editor.value() if isinstance(editor, QDoubleSpinBox) else editor.text().strip()


class SetupDialog(Dialog):
    saved = Signal(object, bool)  # the setup, and whether to search for sites

    def __init__(self, parent: QWidget, setup: AirSimSetup, simulator_info: SimulatorInfo) -> None:
        super().__init__(parent, "AirSim Actors and Sites", "Save")
        self.resize(80 * self.fontMetrics().height(), 38 * self.fontMetrics().height())
        entries = [name + _PLACED_SUFFIX for name in simulator_info.actors] + [
            name + _ASSET_SUFFIX for name in simulator_info.assets
        ]
        filter_model = QSortFilterProxyModel(self, filterCaseSensitivity=Qt.CaseSensitivity.CaseInsensitive)
        filter_model.setSourceModel(QStringListModel(entries, self))
        self.search = QLineEdit(
            placeholderText="Search the level's actors and assets", clearButtonEnabled=True
        )
        self.search.textChanged.connect(filter_model.setFilterFixedString)
        self.object_list = QListView(uniformItemSizes=True)
        self.object_list.setModel(filter_model)
        self.object_list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.object_list.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.role_buttons = {
            kind: create_push_button(f"Use as {kind}", partial(self._assign_role, kind))
            for kind in ("drone", "payload", "bird")
        }
        self.roles = _EditorTable(
            ["Asset or actor", "Role", "Payload", "Placed", "Scale", "Drop"], stretch_column_count=1
        )
        self.sites = _EditorTable(["Site", "Level", *(name for name, *_ in PLACEMENT_FIELDS.values())], 6)
        self.actor_source = create_combo_box("Drones and birds", _ACTOR_SOURCES.values())
        self.actor_source.setCurrentText(_ACTOR_SOURCES[setup.actors])
        self.find_sites_button = create_push_button("Save and find sites", partial(self._save, True))
        self.find_sites_button.setToolTip("Add open positions on the ground, found from the level's depth")
        self.error_label = create_label(wrap=True)
        self._build_layout()
        self.search.setFocus()
        for role in setup.roles:
            self._add_role(role)
        for name, placement in setup.sites.items():
            self._add_site(name, placement)

    def _build_layout(self) -> None:
        search_layout = QVBoxLayout()
        search_layout.addWidget(self.search)
        search_layout.addWidget(self.object_list)
        search_layout.addLayout(create_row(*self.role_buttons.values()))
        actors_row = create_row(search_layout, self.roles)
        actors_row.setStretch(1, 1)
        layout = QVBoxLayout(self)
        layout.addLayout(source_row := create_row(create_label("Drones and birds"), self.actor_source))
        source_row.setStretch(1, 1)
        layout.addWidget(
            create_label(
                "If the level has drones or birds, give each a role, or it will be in the images unlabelled."
            )
        )
        layout.addLayout(actors_row, 3)
        self.add_site = create_push_button("Add site", self._add_new_site)
        layout.addLayout(
            create_row(
                create_label(
                    "Sites are measured from the player start. Each is a layout, so keep them far apart."
                ),
                None,
                self.find_sites_button,
                self.add_site,
            )
        )
        layout.addWidget(self.sites, 2)
        layout.addWidget(self.error_label)
        layout.addWidget(self.button_box)

    def _assign_role(self, kind: Any) -> None:
        self.error_label.clear()
        for index in self.object_list.selectedIndexes():
            is_placed = index.data().endswith(_PLACED_SUFFIX)
            name = index.data().removesuffix(_PLACED_SUFFIX if is_placed else _ASSET_SUFFIX)
            if not is_placed and is_blueprint_name(name):
                self.error_label.setText(describe_blueprint_error(name))
                continue
            for editors in [
                row_editors for row_editors in self.roles.editors if row_editors["name"].text() == name
            ]:
                self.roles.remove_row(editors)
            self._add_role(Role(name=name, kind=kind, placed=is_placed))

    def _add_role(self, role: Role) -> None:
        name = create_label(role.name)
        name.setMargin(4)
        kind, payload = create_combo_box("Role", get_args(RoleKind)), create_combo_box("Payload", _PAYLOADS)
        kind.setCurrentText(role.kind)
        kind.setToolTip("birds: one actor that shows several, such as a flock")
        payload.setEditable(True)
        payload.setCurrentText(role.payload or "")
        payload.setToolTip("What kind of payload this is, or what this drone's own mesh carries")
        placed_checkbox = QCheckBox()
        placed_checkbox.setChecked(role.placed)
        placed_checkbox.setEnabled(False)
        placed_checkbox.setProperty("blueprint", role.blueprint)
        scale = QDoubleSpinBox(minimum=0.001, maximum=1000, decimals=3, singleStep=0.1)
        scale.setValue(role.scale)
        scale.setEnabled(not role.placed)
        drop_spin_box = QDoubleSpinBox(maximum=50, singleStep=0.05, suffix=" m")
        drop_spin_box.setValue(role.drop_m)

        def update_enabled_editors() -> None:
            payload.setEnabled(kind.currentText() in ("drone", "payload"))
            drop_spin_box.setEnabled(kind.currentText() == "payload")

        kind.currentTextChanged.connect(update_enabled_editors)
        update_enabled_editors()
        self.roles.add_row(
            {
                "name": name,
                "kind": kind,
                "payload": payload,
                "placed": placed_checkbox,
                "scale": scale,
                "drop_m": drop_spin_box,
            }
        )

    def _add_new_site(self) -> None:
        records = self.sites.get_records()
        name = next(
            name
            for number in count(2)
            if (name := f"Site {number}") not in [record["name"] for record in records]
        )
        self._add_site(name, RigPlacement(level=records[-1]["level"] if records else ""))

    def _add_site(self, name: str, placement: RigPlacement) -> None:
        spin_boxes = {
            field: create_placement_spin_box(field, getattr(placement, field)) for field in PLACEMENT_FIELDS
        }
        for spin_box in spin_boxes.values():
            spin_box.setPrefix("")
        self.sites.add_row(
            {
                "name": QLineEdit(name),
                "level": QLineEdit(placement.level, placeholderText="the running one"),
                **spin_boxes,
            }
        )

    def submit(self) -> None:
        self._save(should_find_sites=False)

    def _save(self, should_find_sites: bool) -> None:
        roles = [
            {**record, "blueprint": editors["placed"].property("blueprint")}
            for record, editors in zip(self.roles.get_records(), self.roles.editors, strict=True)
        ]
        sites = {record.pop("name"): record for record in self.sites.get_records()}
        try:
            if len(sites) < len(self.sites.editors):
                raise StudioError("Not saved: two sites have the same name.")
            actors = list(_ACTOR_SOURCES)[self.actor_source.currentIndex()]
            setup = validate_setup({"actors": actors, "roles": roles, "sites": sites}, "Not saved")
            setup.require_spawnable()
        except StudioError as error:
            self.error_label.setText(str(error))
            return
        self.accept()
        self.saved.emit(setup, should_find_sites)
