"""Drawing a model's predictions, and a false alarm from an evaluation, over the labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from studio.dataset.boxes import box_iou
from studio.dataset.database.project import Project
from studio.dataset.records import Corners, Detection, Image
from studio.errors import StudioError
from studio.ui.messages import show_error
from studio.ui.review.jobs import list_model_names
from studio.ui.review.model_requests import ModelRequestQueue
from studio.ui.review.views.canvas import Canvas
from studio.ui.review.views.overlays import PredictedBox
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import create_combo_box, create_label, create_row

if TYPE_CHECKING:
    from studio.workflows.prediction_preview import PredictionSource

SAME_DETECTION_IOU = 0.9
_FIRST_MODEL = ""  # stands for the newest run, or the starter, until the models are listed


def _load_source(project: Project, model_name: str | None) -> tuple[list[str], "PredictionSource | None"]:
    """Return the names of the usable models, and the source for `model_name` if that model can be read."""
    from studio.workflows.prediction_preview import PredictionSource

    names = list_model_names(project)
    if model_name is None:
        return names, None
    try:
        return names, PredictionSource.load(project, model_name or names[0])
    except StudioError:
        if model_name in (_FIRST_MODEL, *names):
            raise
        return names, None  # its run has lost its weights since it was evaluated


class PredictionOverlay(QWidget):
    """Selects a model, and gives its predictions for the current image to the canvases."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project = project
        self._canvases: Sequence[Canvas] = ()
        self._model_name: str | None = None
        self._last_model_name = _FIRST_MODEL
        self._source: PredictionSource | None = None
        self._requests: ModelRequestQueue | None = None
        self._image: Image | None = None
        self._detections: list[Detection] | None = None
        self._false_alarm: tuple[int, PredictedBox] | None = None  # with its image's id
        self.combo_box, self.status_label = (
            create_combo_box("Predictions", ["No predictions"]),
            create_label(),
        )
        self.combo_box.setMinimumContentsLength(12)
        self.combo_box.setToolTip("Draw a model's predictions over the labels (Shift+P)")
        self.combo_box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.combo_box.activated.connect(lambda: self.select_model(self.combo_box.currentData()))
        self.status_label.setFixedWidth(self.fontMetrics().horizontalAdvance("detecting… "))
        self.status_label.hide()
        self.setLayout(layout := create_row(self.combo_box, self.status_label))
        layout.setContentsMargins(0, 0, 0, 0)
        self._source_query = BackgroundQuery(self, project.directory)
        self._source_query.result_ready.connect(lambda result: self._apply_source(*result))

    def attach_canvases(self, main_canvas: Canvas, *other_canvases: Canvas) -> None:
        self._canvases = main_canvas, *other_canvases
        main_canvas.image_changed.connect(self._show_image)

    def select_model(self, model_name: str | None) -> None:
        self._model_name = model_name
        self.reload_models()

    def toggle_predictions(self) -> None:
        self.select_model(self._last_model_name if self._model_name is None else None)

    def reload_models(self) -> None:
        model_name = self._model_name
        self._source_query.submit(lambda project: (model_name, *_load_source(project, model_name)))

    def show_false_alarm(self, image_id: int, corners: Corners, caption: str) -> None:
        """Highlight `corners` while `image_id` is the current image, whatever the model's thresholds."""
        self._false_alarm = image_id, PredictedBox(corners, f"false alarm: {caption}", is_highlighted=True)
        self._update_canvases()

    def _apply_source(
        self, model_name: str | None, names: list[str], source: "PredictionSource | None"
    ) -> None:
        if model_name != self._model_name:
            return
        self._model_name = source.model.name if source else None
        self._last_model_name = self._model_name or self._last_model_name
        self.combo_box.clear()
        self.combo_box.addItem("No predictions")
        for name in dict.fromkeys([*names, *filter(None, [self._model_name])]):
            self.combo_box.addItem(f"Predictions: {Path(name).name}", name)
        self.combo_box.setCurrentIndex(max(self.combo_box.findData(self._model_name), 0))
        if source != self._source:
            if self._requests:
                self._requests.stop()
            self._source, self._requests = source, None
            if source:
                self._requests = ModelRequestQueue(self, self._project.directory, source.start_detector)
                self._requests.result_ready.connect(lambda result: self._apply_detections(*result))
                self._requests.failed.connect(self._handle_failure)
            if self._image:
                self._show_image(self._image)

    def _show_image(self, image: Image) -> None:
        self._image, self._detections = image, None
        if self._false_alarm and self._false_alarm[0] != image.id:
            self._false_alarm = None
        if self._source and self._requests:
            self._requests.discard_pending()
            self._detections = self._source.read_cached(self._project, image)
            if self._detections is None:
                self._requests.submit(image)
        self._update_canvases()

    def _apply_detections(self, image: Image, detections: list[Detection]) -> None:
        if self._image and image.id == self._image.id:
            self._detections = detections
            self._update_canvases()

    def _handle_failure(self, error: Exception) -> None:
        self.select_model(None)
        show_error(self, error)

    def _update_canvases(self) -> None:
        predicted_boxes = [
            PredictedBox(detection.corners, f"{detection.class_name} {detection.confidence:.2f}")
            for detection in self._detections or []
        ]
        if self._false_alarm:
            alarm = self._false_alarm[1]
            other_boxes = (
                box for box in predicted_boxes if box_iou(box.corners, alarm.corners) < SAME_DETECTION_IOU
            )
            predicted_boxes = [alarm, *other_boxes]
        for canvas in self._canvases:
            canvas.show_predictions(predicted_boxes)
        self.status_label.setVisible(bool(self._source))
        self.status_label.setText(
            "detecting…" if self._detections is None else f"{len(self._detections)} found"
        )
