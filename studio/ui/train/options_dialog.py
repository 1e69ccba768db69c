"""The dialog for all training options, for one run or for the paper's C3b experiment."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from studio.dataset.database import selection
from studio.dataset.database.project import Project
from studio.evaluation.reports.tables import describe_model
from studio.models.architectures import ARCHITECTURES, AUTO
from studio.models.registry import list_usable_models
from studio.models.training_options import (
    DEFAULT_MINUTES,
    PAPER_EPOCHS,
    PAPER_MODEL,
    PAPER_PATIENCE,
    PRESETS,
    TrainingOptions,
)
from studio.ui.filters import SelectionFilters
from studio.ui.widgets import Dialog, create_combo_box, create_label, create_push_button, create_row

_FILTER_FIELDS = ("sources", "subsets", "environments", "weathers", "classes", "payloads", "statuses")


@dataclass(frozen=True)
class OptionChoices:
    """The project's model names and filter values, which fill the option dialog's combo boxes."""

    model_names: list[str]
    filter_values: dict[str, list[str]]  # by `Selection` field


def read_option_choices(project: Project) -> OptionChoices:
    return OptionChoices(
        [model.name for model in list_usable_models(project)],
        {field: selection.list_choices(project.db, field) for field in _FILTER_FIELDS},
    )


class OptionsDialog(Dialog):
    options_submitted = Signal(object)

    def __init__(
        self, parent: QWidget, project: Project, choices: OptionChoices, is_experiment: bool
    ) -> None:
        super().__init__(parent, "Baseline Against C3b" if is_experiment else "Train", "Train")
        self._is_experiment, trained_models = is_experiment, choices.model_names
        baselines = [name for name in ARCHITECTURES if f"{name}-c3b-a" in ARCHITECTURES]
        self.model = create_combo_box(
            "Model", baselines if is_experiment else [AUTO, *trained_models, *ARCHITECTURES]
        )
        self.model.setCurrentText(PAPER_MODEL if is_experiment else AUTO)
        self.model.setStyleSheet("combobox-popup: 0")  # a scrolling popup, not a screen-high one
        self.initial_weights = create_combo_box("Starting weights", ["none", *trained_models])
        self.preset = create_combo_box("Preset", PRESETS)
        self.minutes = QDoubleSpinBox(suffix=" min", maximum=100_000, decimals=1)
        self.epochs = QSpinBox(suffix=" epochs", maximum=100_000)
        self.patience = QSpinBox(prefix="patience ", maximum=1000)
        self.filters = SelectionFilters(project, _FILTER_FIELDS, column_count=4)
        self.filters.set_choices(choices.filter_values)
        self.mix_checkbox = QCheckBox("Mix each batch to")
        self.real_percent = QSpinBox(suffix=" % imported", maximum=100, value=50)
        self.device = QLineEdit(placeholderText="automatic; or cpu, mps, or 0,1")
        self.batch_size = QSpinBox(suffix=" images per batch", maximum=4096)
        for spin_box, zero_text in (
            (self.minutes, "no time limit"),
            (self.epochs, "no epoch limit"),
            (self.patience, "no early stop"),
            (self.batch_size, "automatic batch size"),
        ):
            spin_box.setSpecialValueText(zero_text)
        self.seed = QSpinBox(maximum=2**31 - 1)
        self._description_label = create_label(wrap=True)
        self._build_layout()

        self.preset.currentTextChanged.connect(self._apply_preset)
        for signal in (self.model.currentTextChanged, self.mix_checkbox.toggled):
            signal.connect(self._update_description)
        self.preset.setCurrentText("paper" if is_experiment else "default")
        self._apply_preset()

    def _build_layout(self) -> None:
        form = QFormLayout(self)
        for name, combo_box in (
            ("Baseline" if self._is_experiment else "Model", self.model),
            ("Start from", self.initial_weights),
        ):
            browse_button = create_push_button("Weights file…", partial(self._browse_for_weights, combo_box))
            form.addRow(name, row := create_row(combo_box, browse_button))
            row.setStretch(0, 1)
            browse_button.setVisible(not (self._is_experiment and combo_box is self.model))
        self._browse_weights_button = browse_button
        form.addRow("Preset", create_row(self.preset, None))
        form.addRow("Limits", create_row(self.minutes, self.epochs, self.patience))
        self.minutes.setVisible(not self._is_experiment)
        form.addRow("Images", self.filters)
        form.addRow("", create_row(self.mix_checkbox, self.real_percent, None))
        form.addRow("Device", create_row(self.device, self.batch_size))
        form.addRow("Seed", create_row(self.seed, None))
        self._description_label.setMinimumHeight(3 * self.fontMetrics().height())
        form.addRow(self._description_label)
        form.addRow(self.button_box)

    def _apply_preset(self) -> None:
        is_paper_preset = self.preset.currentText() == "paper"
        self.minutes.setValue(0 if is_paper_preset or self._is_experiment else DEFAULT_MINUTES)
        self.epochs.setValue(PAPER_EPOCHS if is_paper_preset else 10 * self._is_experiment)
        self.patience.setValue(PAPER_PATIENCE if is_paper_preset else 0)
        self._update_description()

    def _update_description(self) -> None:
        model, preset = self.model.currentText(), self.preset.currentText()
        self.real_percent.setEnabled(self.mix_checkbox.isChecked())
        for widget in (self.initial_weights, self._browse_weights_button):
            widget.setEnabled(model in ARCHITECTURES)
        if self._is_experiment:
            description = f"Trains {model} and both C3b variants, then compares them on each test set."
        elif model == AUTO:
            description = f"Trains {PAPER_MODEL}." if preset == "paper" else "Fine-tunes the starter."
        else:
            description = (
                f"Trains {describe_model(model)}." if model in ARCHITECTURES else f"Fine-tunes {model}."
            )
        self._description_label.setText(f"{description} {PRESETS[preset]}")

    def _browse_for_weights(self, combo_box: QComboBox) -> None:
        if path := QFileDialog.getOpenFileName(self, "Select Weights", filter="Weights (*.pt)")[0]:
            combo_box.addItem(path)
            combo_box.setCurrentText(path)

    def submit(self) -> None:
        has_initial_weights = self.initial_weights.isEnabled() and self.initial_weights.currentIndex() > 0
        options = TrainingOptions(
            model=self.model.currentText(),
            preset=self.preset.currentText(),
            epochs=self.epochs.value() or None,
            minutes=self.minutes.value() or None,
            patience=self.patience.value() or None,
            selection=self.filters.get_selection(),
            real_share=self.real_percent.value() / 100 if self.mix_checkbox.isChecked() else None,
            start_from=self.initial_weights.currentText() if has_initial_weights else None,
            batch=self.batch_size.value() or None,
            device=self.device.text().strip() or None,
            seed=self.seed.value(),
        )
        self.accept()
        self.options_submitted.emit(options)
