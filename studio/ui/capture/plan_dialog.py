"""The dialog that selects, edits, saves and runs a capture plan."""

from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEvent, QSignalBlocker, Signal
from PySide6.QtGui import QFontDatabase, QHideEvent, QShowEvent
from PySide6.QtWidgets import (
    QFileDialog,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from studio.capture.campaigns.campaign import estimate_campaign
from studio.capture.live.presets import list_preset_names, load_preset
from studio.capture.plans.drafts import PlanDialogState, PlanDraft
from studio.capture.plans.plan import MAX_IMAGES, Plan
from studio.capture.plans.plan_file import (
    extract_description,
    is_valid_toml,
    list_plan_names,
    parse_plan,
    read_plan_text,
    save_plan,
    set_plan_cameras,
    set_toml_value,
)
from studio.capture.plans.scene_plans import derive_scene_plan, derive_site_plan
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.scene.scenario import Scenario
from studio.dataset.database.project import Project
from studio.errors import StudioError, describe_error
from studio.ui.capture.plan_form import PlanForm
from studio.ui.capture.plan_preview import PlanPreview
from studio.ui.messages import prompt_for_name
from studio.ui.settings import load_project_model, set_project_setting
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import Dialog, create_combo_box, create_label, create_push_button, create_row

# A plan file's name cannot contain a colon, so these names are unique.
SITE_PLAN_NAME, SCENE_PLAN_NAME, PRESET_PLAN_PREFIX = "Live: site and cameras", "Live: scene", "Preset: "
_STATE_SETTING = "plan dialog"
_LAYOUT_DEPTH = 4  # the form, the page stack, the tab widget and the dialog


class PlanDialog(Dialog):
    """A dialog that edits a capture plan as a form or as TOML, and keeps the edits for its next use.

    The TOML text is the source of truth: the form displays its values and writes edits back to it.
    """

    plan_submitted = Signal(object, int, int, str)  # plan, image_count, seed, cluster_address

    def __init__(
        self, parent: QWidget, project: Project, simulator: SimulatorSpec, scenario: Scenario
    ) -> None:
        """List the plans derived from the live `scenario` and the presets, then the bundled and saved plans.

        An external `simulator` cannot change its cameras, so those of `scenario` override each plan's.
        """
        super().__init__(parent, "Run Plan", "Capture")
        self.setMinimumWidth(68 * self.fontMetrics().height())
        self._project_directory, self._simulator, self._cameras = project.directory, simulator, scenario.rig
        self._derived_plans = {
            SITE_PLAN_NAME: derive_site_plan(scenario),
            SCENE_PLAN_NAME: derive_scene_plan(scenario, simulator.capabilities),
            **{
                PRESET_PLAN_PREFIX + name: derive_scene_plan(
                    load_preset(project, name), simulator.capabilities
                )
                for name in list_preset_names(project)
            },
        }
        state = load_project_model(project.directory, _STATE_SETTING, PlanDialogState) or PlanDialogState()
        self._drafts = dict(state.drafts)
        self._plan: Plan | None = None
        self._base_text, self._plan_image_count = "", 0
        self.plan_combo = create_combo_box(
            "Plan", [*self._derived_plans, *list_plan_names(project.directory)]
        )
        self.image_count = QSpinBox(minimum=1, maximum=MAX_IMAGES, singleStep=500)
        self.image_count.setGroupSeparatorShown(True)
        self.seed = QSpinBox(maximum=2**31 - 1, value=state.seed)
        self.image_count.setAccessibleName("Images")
        self.seed.setAccessibleName("Seed")
        self.seed.setToolTip("The same plan and seed finish or extend the same campaign.")
        self.cluster_address = QLineEdit(placeholderText="This computer")
        self.cluster_address.setAccessibleName("Ray cluster")
        self.cluster_address.setToolTip(
            "To render on a Ray cluster, its address: HOST:PORT, ray://HOST:PORT or auto."
        )
        self.form = PlanForm(simulator.capabilities)
        self.toml_editor = QPlainTextEdit()
        self.pages = QTabWidget()
        self.toml_editor.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.toml_editor.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.pages.addTab(self.form, "Settings")
        self.pages.addTab(self.toml_editor, "TOML")
        self.summary_label = create_label(wrap=True)
        self.save_button = create_push_button("Save as…", self._prompt_save)
        self.description_label = create_label(wrap=True)
        self.summary_label.setMinimumHeight(2 * self.fontMetrics().height())
        self.reset_button = create_push_button("Discard edits", self._discard_edits)
        self.preview = PlanPreview(simulator, parent)
        self._estimate_query = BackgroundQuery(self, project.directory)
        self._build_layout()
        self._connect_signals()
        is_same_site = state.site_plan_text == self._derived_plans[SITE_PLAN_NAME].text
        is_available = self.plan_combo.findText(state.plan_name) >= 0 or Path(state.plan_name).is_file()
        self.select_plan(state.plan_name if is_same_site and is_available else SITE_PLAN_NAME)
        self.image_count.setFocus()

    def _build_layout(self) -> None:
        layout = QVBoxLayout(self)
        browse_button = create_push_button("Browse…", self._browse_for_plan)
        layout.addLayout(
            header_row := create_row(
                create_label("Plan"),
                self.plan_combo,
                browse_button,
                create_label("Images"),
                self.image_count,
                create_label("Seed"),
                self.seed,
            )
        )
        header_row.setStretch(1, 1)
        layout.addLayout(description_row := create_row(self.description_label, self.reset_button))
        description_row.setStretch(0, 1)
        layout.addWidget(self.pages, 1)
        layout.addWidget(self.preview)
        self.preview.setHidden(self._simulator.is_external)  # each sample would wait for the server
        layout.addWidget(self.summary_label)
        layout.addLayout(
            create_row(
                self.save_button, None, create_label("Render on"), self.cluster_address, self.button_box
            )
        )

    def _connect_signals(self) -> None:
        self.finished.connect(self._save_state)
        self.form.more_button.clicked.connect(self._fit_height)
        self.pages.currentChanged.connect(self._fit_height)
        self.accepted.connect(
            lambda: self.plan_submitted.emit(
                self._plan, self.image_count.value(), self.seed.value(), self.cluster_address.text().strip()
            )
        )
        self.plan_combo.currentTextChanged.connect(self._load_plan)
        self.toml_editor.textChanged.connect(self._parse_text)
        self.form.edited.connect(
            lambda key, value: self.toml_editor.setPlainText(
                set_toml_value(self.toml_editor.toPlainText(), key, value)
            )
        )
        for spin_box in (self.image_count, self.seed):
            spin_box.valueChanged.connect(self._handle_plan_change)
        self._estimate_query.result_ready.connect(self._show_estimate)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self.preview.set_plan(None)

    def _fit_height(self) -> None:
        """Resize the dialog to the current page. The expanded form must fit a screen of 768 px."""
        line_height, is_toml_shown = (
            self.fontMetrics().height(),
            self.pages.currentWidget() is self.toml_editor,
        )
        self.toml_editor.setMinimumHeight(18 * line_height * is_toml_shown)
        self.preview.setFixedHeight((10 if self.form.is_expanded else 12) * line_height)
        for _ in range(_LAYOUT_DEPTH):  # each pass updates the size hint of one more ancestor
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        self.resize(self.width(), self.minimumSizeHint().height())

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._fit_height()

    def select_plan(self, name_or_path: str) -> None:
        with QSignalBlocker(self.plan_combo):
            if self.plan_combo.findText(name_or_path) < 0:
                self.plan_combo.addItem(name_or_path)
            self.plan_combo.setCurrentText(name_or_path)
        self._load_plan(name_or_path)

    def _browse_for_plan(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Select a Plan", filter="Plans (*.toml)")[0]:
            self.select_plan(path)

    def _get_origin(self) -> str:
        """Return the name or path from which the selected plan's campaigns take their name."""
        name = self.plan_combo.currentText()
        return self._derived_plans[name].name if name in self._derived_plans else name

    def _load_plan(self, name: str) -> None:
        try:
            derived_plan = self._derived_plans.get(name)
            text = derived_plan.text if derived_plan else read_plan_text(name, self._project_directory)
            if self._simulator.is_external:
                text = set_plan_cameras(text, name, self._cameras)
        except (StudioError, OSError) as error:
            self._show_plan_error(error)
            return
        self.description_label.setText(extract_description(text))
        with QSignalBlocker(self.toml_editor):
            self.toml_editor.setPlainText(text)
            self._base_text = text = self.toml_editor.toPlainText()  # with normalized line endings
            draft = self._drafts.get(name, PlanDraft(base_text=text, text=text)).rebase(text)
            self.toml_editor.setPlainText(draft.text)
        self._plan_image_count = 0
        self._parse_text()
        if draft.image_count:
            self.image_count.setValue(draft.image_count)

    def _discard_edits(self) -> None:
        self._drafts.pop(name := self.plan_combo.currentText(), None)
        self._load_plan(name)

    def _parse_text(self) -> None:
        text = self.toml_editor.toPlainText()
        try:
            plan = parse_plan(text, self._get_origin())
            self.form.set_plan(plan)
            plan.restrict_capabilities(self._simulator.capabilities)
        except StudioError as error:
            self._show_plan_error(error)
            return
        self._plan = plan if text == self._base_text else plan.replace(name=f"{plan.name}-edited")
        if plan.images != self._plan_image_count:
            self._plan_image_count = plan.images
            self.image_count.setValue(plan.images)
        for widget in (self.submit_button, self.save_button, self.form):
            widget.setEnabled(True)
        self._handle_plan_change()

    def _show_plan_error(self, error: Exception) -> None:
        self._plan = None
        self.preview.set_plan(None)
        self.summary_label.setText(describe_error(error) or "")
        self.submit_button.setEnabled(False)
        self.save_button.setEnabled(False)
        self.reset_button.setEnabled(self.toml_editor.toPlainText() != self._base_text)
        self.form.setEnabled(is_valid_toml(self.toml_editor.toPlainText()))

    def _handle_plan_change(self) -> None:
        """Record the draft of the plan if it is valid, and request its estimate and its samples."""
        if not (plan := self._plan):
            return
        image_count, seed, simulator = self.image_count.value(), self.seed.value(), self._simulator
        draft = PlanDraft(
            base_text=self._base_text,
            text=self.toml_editor.toPlainText(),
            image_count=None if image_count == plan.images else image_count,
        )
        self._drafts[self.plan_combo.currentText()] = draft
        self.reset_button.setEnabled(draft.is_edited)
        self._estimate_query.submit(
            lambda project: estimate_campaign(project, plan, image_count, seed, simulator=simulator).summary
        )
        if not simulator.is_external:
            self.preview.set_plan(plan, seed)

    def _save_state(self) -> None:
        state = PlanDialogState(
            plan_name=self.plan_combo.currentText(),
            seed=self.seed.value(),
            site_plan_text=self._derived_plans[SITE_PLAN_NAME].text,
            drafts={name: draft for name, draft in self._drafts.items() if draft.is_edited},
        )
        set_project_setting(self._project_directory, _STATE_SETTING, state.model_dump_json())

    def _show_estimate(self, summary: str) -> None:
        if self._plan:
            self.summary_label.setText(summary)

    def _prompt_save(self) -> None:
        text, bundled_names = self.toml_editor.toPlainText(), list_plan_names()
        if self.image_count.value() != self._plan_image_count:
            text = set_toml_value(text, "images", self.image_count.value())

        def save(name: str) -> None:
            save_plan(self._project_directory, name, text)
            for draft_name in (self.plan_combo.currentText(), name):
                self._drafts.pop(draft_name, None)
            self.select_plan(name)

        current_name = Path(self._get_origin()).stem
        project_plan_names = [
            name for name in list_plan_names(self._project_directory) if name not in bundled_names
        ]
        default_name = f"my {current_name}" if current_name in bundled_names else current_name
        prompt_for_name(
            self, "Save Plan", "Save it in the project as:", default_name, save, project_plan_names
        )
