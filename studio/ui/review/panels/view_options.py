"""The controls beside the notice bar, which depend on the view mode."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QWidget

from studio.dataset.database.id_queries import BoxOrder
from studio.dataset.database.project import Project
from studio.review.label_issues.findings import MIN_LISTED_SCORE
from studio.review.navigator import Navigator
from studio.ui.review.predictions import PredictionOverlay
from studio.ui.widgets import create_combo_box, create_row

MODEL_LIST_DELAY_MS = 500  # so that listing the models never delays the first image
BOX_ORDERS = {
    "By class": BoxOrder(),
    "Smallest first": BoxOrder("size"),
    "Largest first": BoxOrder("size", is_descending=True),
    "Least confident first": BoxOrder("confidence"),
    "Most confident first": BoxOrder("confidence", is_descending=True),
    "Highest issue score first": BoxOrder("score", is_descending=True),
}


class ViewOptions(QWidget):
    def __init__(self, project: Project, navigator: Navigator) -> None:
        super().__init__()
        self._navigator = navigator
        self.predictions, self.order_list = PredictionOverlay(project), create_combo_box("Order", BOX_ORDERS)
        self.order_list.setSizeAdjustPolicy(self.order_list.SizeAdjustPolicy.AdjustToContents)
        self.order_list.setToolTip("Only proposals have a confidence. Find issues gives labels a score.")
        self.order_list.activated.connect(
            lambda: navigator.set_box_order(BOX_ORDERS[self.order_list.currentText()])
        )
        # The label issue panel displays this one.
        self.low_scores_box = QCheckBox(f"Include scores below {MIN_LISTED_SCORE:g}")
        self.low_scores_box.setToolTip("Nearly all of these labels are correct.")
        self.low_scores_box.clicked.connect(navigator.include_low_scores)
        for widget in (self.order_list, self.low_scores_box):
            widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setLayout(layout := create_row(self.order_list, self.predictions))
        layout.setContentsMargins(6, 0, 0, 0)

    def update_controls(self) -> None:
        location = self._navigator.get_location()
        self.order_list.setVisible(location.mode == "crops")
        self.predictions.setVisible(location.mode in ("images", "label_issues"))
        self.order_list.setCurrentIndex(list(BOX_ORDERS.values()).index(location.box_order))
        self.low_scores_box.setChecked(location.includes_low_scores)

    def showEvent(self, event: QShowEvent) -> None:
        """Reload the models, since a run may have finished or its thresholds changed."""
        QTimer.singleShot(MODEL_LIST_DELAY_MS, self, self._reload_models)

    def _reload_models(self) -> None:
        if self.isVisible():
            self.predictions.reload_models()
