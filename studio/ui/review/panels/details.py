"""The panel beside the canvas: the loupe, a crop around each box, other cameras' images and the history."""

from pathlib import PureWindowsPath

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon, QImage
from PySide6.QtWidgets import QLayout, QListWidget, QListWidgetItem, QTabWidget, QVBoxLayout, QWidget

from studio.dataset.database.project import Project
from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.database.review import find_other_cameras
from studio.dataset.records import IMPORTED_SUBSET, Box, Image, Proposal
from studio.review.crops import get_crop_square
from studio.review.editor import needs_review
from studio.review.history import list_events
from studio.ui.painting import to_qimage
from studio.ui.review.views.image_cache import Placeholder
from studio.ui.review.views.loupe import Loupe
from studio.ui.review.views.overlays import create_untinted_icon, format_caption
from studio.ui.review.views.thumbnails import ThumbnailCache
from studio.ui.value_formats import format_hour
from studio.ui.widgets import create_label, format_local_time

CROP_PX, VIEW_SIZE = 48, QSize(128, 72)
MAX_LIST_ITEMS = 40
_ID = Qt.ItemDataRole.UserRole
_ORIGINS = {"person": "corrected", "model": "from a model", "interpolation": "interpolated"}


class DetailsPanel(QWidget):
    box_selected = Signal(object)
    image_selected = Signal(object)

    def __init__(self, project: Project, classes: dict[int, str], box_controls: QLayout) -> None:
        super().__init__()
        self.setFixedWidth(21 * self.fontMetrics().height())
        self._project, self._classes = project, classes
        self._image: Image | None = None
        self.loupe, self.thumbnails, self.metadata = (
            Loupe(classes),
            ThumbnailCache(self),
            create_label(wrap=True),
        )
        self.boxes, self.cameras, self.history = map(
            _make_list_widget, (QSize(CROP_PX, CROP_PX), VIEW_SIZE, QSize())
        )
        self.history.setAlternatingRowColors(True)
        self.pages = QTabWidget(documentMode=True)
        for page, title in ((self.boxes, "Boxes"), (self.cameras, "Cameras"), (self.history, "History")):
            self.pages.addTab(page, title)
        self.metadata.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.metadata.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 2)
        for widget in (self.metadata, self.pages, self.pages.tabBar()):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self.loupe)
        layout.addLayout(box_controls)
        layout.addWidget(self.pages, 1)
        layout.addWidget(self.metadata)
        for page, signal in ((self.boxes, self.box_selected), (self.cameras, self.image_selected)):
            page.itemClicked.connect(
                lambda item, signal=signal: item.data(_ID) and signal.emit(item.data(_ID))
            )
        self.pages.currentChanged.connect(self._show_page)
        self.thumbnails.loaded.connect(self._show_page)

    def show_image(
        self, image: Image, qimage: QImage | Placeholder, boxes: list[Box], selected_box: Box | None
    ) -> None:
        self._image = image
        self.boxes.clear()
        listed_boxes = sorted(boxes, key=needs_review, reverse=True)[:MAX_LIST_ITEMS]
        for box in (
            listed_boxes
            if selected_box is None or selected_box in listed_boxes
            else [*listed_boxes, selected_box]
        ):
            item = QListWidgetItem(_make_crop_icon(qimage, box), self._describe_box(box), self.boxes)
            item.setData(_ID, box.id)
            if box == selected_box:
                self.boxes.setCurrentItem(item)
        if len(boxes) > self.boxes.count():
            self.boxes.addItem(f"and {len(boxes) - self.boxes.count():,} more")
        self.pages.setTabText(0, f"Boxes ({len(boxes)})")
        self.pages.setTabVisible(1, image.subset != IMPORTED_SUBSET)
        self.metadata.setText(_format_metadata(image))
        self._show_page()

    def _show_page(self) -> None:
        if not (image := self._image) or not self.isVisible():
            return
        other_images = find_other_cameras(self._project, image)
        self.pages.setTabText(1, f"Cameras ({len(other_images)})" if other_images else "Cameras")
        if self.pages.currentWidget() is self.cameras:
            self._show_cameras(other_images)
        elif self.pages.currentWidget() is self.history:
            events = list_events(self._project, image_id=image.id, limit=MAX_LIST_ITEMS)
            lines = [
                f"{event.action}: {event.description}\n{event.author}, {format_local_time(event.timestamp)}"
                for event in events
            ]
            self.history.clear()
            self.history.addItems(lines or ["Nobody has changed this image."])

    def _show_cameras(self, other_images: list[Image]) -> None:
        keys = [(self._project.file_of(other_image), None) for other_image in other_images]
        self.thumbnails.retain(keys)
        self.cameras.clear()
        boxes = self._project.get_boxes_by_image(other_image.id for other_image in other_images)
        for other_image, key in zip(other_images, keys, strict=True):
            names = [self._classes.get(box.class_id, "") for box in boxes[other_image.id] if not box.ignored]
            summary = (
                ", ".join(f"{name} ×{names.count(name)}" for name in dict.fromkeys(names)) or "no labels"
            )
            item = QListWidgetItem(
                f"Camera {other_image.camera}\n{summary}\n{other_image.status}", self.cameras
            )
            item.setData(_ID, other_image.id)
            if (pixels := self.thumbnails.get(key)) is not None:
                item.setIcon(create_untinted_icon(to_qimage(pixels)))
        if not other_images:
            self.cameras.addItem("No other camera has an image of this step.")

    def _describe_box(self, box: Box) -> str:
        lines = [f"{format_caption(box, self._classes)}, {box.width:.0f}×{box.height:.0f} px"]
        if isinstance(box, InterpolatedProposal):
            return f"{lines[0]}\n{'followed' if box.is_followed else 'interpolated'}, not accepted yet"
        if isinstance(box, Proposal):
            return f"{lines[0]}\nproposed by {PureWindowsPath(box.detector).name}"  # splits at / and \
        if box.actor_model:
            lines.append(box.actor_model + (f" with {box.payload}" if box.payload else ""))
        measurements = [
            box.range_m is not None and f"{box.range_m:.0f} m away",
            box.visible_fraction is not None and f"{box.visible_fraction:.0%} visible",
            _ORIGINS.get(box.origin),
        ]
        return "\n".join(filter(None, [*lines, ", ".join(entry for entry in measurements if entry)]))


def _make_list_widget(icon_size: QSize) -> QListWidget:
    widget = QListWidget()
    widget.setIconSize(icon_size)
    widget.setSpacing(1)
    widget.setWordWrap(True)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return widget


def _format_metadata(image: Image) -> str:
    levels = [f"{name} {level:.0%}" for name in ("fog", "snow", "rain") if (level := getattr(image, name))]
    hour = "" if image.hour is None else format_hour(image.hour)
    conditions = ", ".join(filter(None, [image.environment, *(levels or [image.weather or ""]), hour]))
    camera = f", camera {image.camera}" if image.environment else ""
    size = f"{image.width}×{image.height}{camera}, split: {image.split or 'none yet'}"
    return f"{conditions or image.subset or ''}\n{size}"


def _make_crop_icon(qimage: QImage | Placeholder, box: Box) -> QIcon:
    if isinstance(qimage, Placeholder):
        return QIcon()
    x, y, side_px = get_crop_square(box.corners)
    transform_mode = Qt.TransformationMode.SmoothTransformation
    mode = transform_mode if side_px < 8 * CROP_PX else transform_mode.FastTransformation
    return create_untinted_icon(
        qimage.copy(x, y, side_px, side_px).scaled(2 * CROP_PX, 2 * CROP_PX, mode=mode)
    )
