"""Actions needed to label the drone of real clips in the window, against keyframe interpolation.

A script plays the annotator. It draws the reference box, has it followed, corrects the longest wrong run
until 95 % of the frames are right, and accepts. Each click, drag and shortcut is one action; watching is not.
The reference boxes are loose, so a box is right if its centre is inside the reference and its longer side is
at most twice the reference's. A frame is right if it has exactly that box, or no box and no drone.
"""

import argparse
import csv
import shutil
import statistics
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QWidget

from benchmarks.support.qt_automation import wait_seconds, wait_until
from benchmarks.support.temporary_window import import_and_review
from studio.dataset.boxes import box_centre, box_iou, box_max_side, interpolate_corners
from studio.dataset.linking import get_frame_number
from studio.dataset.records import Box, Corners, Image

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

TARGET_FRACTION, MAX_ACTION_COUNT = 0.95, 40
SETTLE_S = 0.3  # for the timeline to be reloaded
Reference = list[Corners | None]  # the drone's box in each frame


def read_drone_boxes(path: Path) -> dict[int, Corners]:
    rows = csv.DictReader(path.read_text().splitlines())
    return {
        int(row["frame"]): (float(row["x1"]), float(row["y1"]), float(row["x2"]), float(row["y2"]))
        for row in rows
        if row["class"] == "drone"
    }


def is_right(boxes: list[Corners], reference: Corners | None) -> bool:
    if reference is None or len(boxes) != 1:
        return reference is None and not boxes
    (x1, y1, x2, y2), centre = reference, box_centre(boxes[0])
    is_inside = x1 <= centre.real <= x2 and y1 <= centre.imag <= y2
    return is_inside and box_max_side(boxes[0]) <= 2 * box_max_side(reference)


def count_keyframes(reference: Reference) -> int:
    """Return the fewest keyframes with which linear interpolation gets `TARGET_FRACTION` of frames right."""
    boxes = [box for box in reference if box]

    def count_errors(start: int, end: int) -> int:
        return sum(
            not is_right(
                [interpolate_corners(boxes[start], boxes[end], (index - start) / (end - start))], box
            )
            for index, box in enumerate(boxes[start + 1 : end], start + 1)
        )

    candidates = sorted({*range(0, len(boxes), max(len(boxes) // 100, 1)), len(boxes) - 1})
    errors = {
        (start, end): count_errors(start, end) for end in candidates for start in candidates if start < end
    }
    fewest_errors, keyframe_count = {0: 0}, 1  # by the last keyframe
    while fewest_errors.get(candidates[-1], len(boxes)) > (1 - TARGET_FRACTION) * len(reference):
        fewest_errors = {
            end: min(total + errors[start, end] for start, total in fewest_errors.items() if start < end)
            for end in candidates
            if end > min(fewest_errors)
        }
        keyframe_count += 1
    return keyframe_count


class Annotator:
    """Labels the clip `frames` with the mouse and the keyboard, and counts the actions."""

    def __init__(self, window: "MainWindow", frames: list[Image], reference: Reference) -> None:
        self._window, self._tab, self._frames, self._reference = window, window.review_tab, frames, reference
        self.action_count = 0

    def label_clip(self) -> None:
        self._tab.navigator.open_image(self._frames[0].id)
        self._tab.refresh()
        while self.action_count < MAX_ACTION_COUNT and self.measure_right_fraction(True) < TARGET_FRACTION:
            self._correct_run(self._find_longest_wrong_run())
        while self.action_count < MAX_ACTION_COUNT and (indices := self._list_proposed_indices()):
            if (
                self._tab.canvas.image.id not in (self._frames[index].id for index in indices)
                and not self._tab.page.notice_bar.buttons["accept_gap"].isVisible()
            ):
                self._click_frame(indices[0])
            self._press_key(Qt.Key.Key_Y)

    def measure_right_fraction(self, with_proposals: bool = False) -> float:
        return statistics.mean(self._list_right_flags(with_proposals))

    def measure_mean_iou(self) -> float:
        return statistics.mean(
            max((box_iou(box.corners, reference) for box in self._list_boxes(index, False)), default=0)
            for index, reference in enumerate(self._reference)
            if reference
        )

    def _list_boxes(self, index: int, with_proposals: bool) -> list[Box]:
        project, image_id = self._tab.project, self._frames[index].id
        return [*project.boxes(image_id), *(project.list_proposals(image_id) if with_proposals else ())]

    def _list_right_flags(self, with_proposals: bool) -> list[bool]:
        return [
            is_right([box.corners for box in self._list_boxes(index, with_proposals)], reference)
            for index, reference in enumerate(self._reference)
        ]

    def _list_proposed_indices(self) -> list[int]:
        return [
            index for index, frame in enumerate(self._frames) if self._tab.project.list_proposals(frame.id)
        ]

    def _find_longest_wrong_run(self) -> list[int]:
        flags = self._list_right_flags(True)
        groups = groupby(range(len(flags)), lambda index: (flags[index], bool(self._reference[index])))
        return max((list(group) for (is_correct, _), group in groups if not is_correct), key=len)

    def _correct_run(self, run: list[int]) -> None:
        is_untouched = self.action_count == 0
        index = run[0] if is_untouched or not self._reference[run[0]] else run[len(run) // 2]
        self._click_frame(index)
        if not (reference := self._reference[index]):
            self._click_frame(run[-1], Qt.KeyboardModifier.ShiftModifier)
            self._press_key(Qt.Key.Key_0)
            return
        canvas, rect = self._tab.canvas, self._tab.canvas.map_to_screen(reference)
        if boxes := self._list_boxes(index, True):
            self._drag(canvas, canvas.map_to_screen(boxes[0].corners).center(), rect.center())
            if not is_right([canvas.selected_box.corners], reference):
                old_rect = canvas.map_to_screen(canvas.selected_box.corners)
                self._drag(canvas, old_rect.topLeft(), rect.topLeft())
                self._drag(canvas, old_rect.bottomRight(), rect.bottomRight())
        else:
            self._drag(canvas, rect.topLeft(), rect.bottomRight())
        self._press_key(Qt.Key.Key_F, Qt.KeyboardModifier.ShiftModifier)
        wait_until(lambda: not self._window.tasks.running_tasks)

    def _click_frame(
        self, index: int, modifier: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier
    ) -> None:
        timeline = self._tab.page.timeline
        wait_seconds(SETTLE_S)
        wait_until(lambda: timeline.index is not None)
        if self._tab.canvas.image.id != self._frames[index].id:
            point = QPointF(timeline.get_cell_rect(index, 0).center().x(), 5)
            QTest.mouseClick(timeline, Qt.MouseButton.LeftButton, modifier, point.toPoint())
            self.action_count += 1
            assert self._tab.canvas.image.id == self._frames[index].id, "the clip must fit the timeline"

    def _press_key(self, key: Qt.Key, modifier: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier) -> None:
        QTest.keyClick(self._tab.canvas, key, modifier)
        self.action_count += 1

    def _drag(self, widget: QWidget, start: QPointF, end: QPointF) -> None:
        QTest.mousePress(widget, Qt.MouseButton.LeftButton, pos=start.toPoint())
        QTest.mouseMove(widget, end.toPoint())
        QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, pos=end.toPoint())
        self.action_count += 1


def label_clips(label_paths: list[Path], window: "MainWindow") -> None:
    images, rows = window.project.images(), []
    print(f"{'clip':24} frames  actions  right  mean IoU  keyframes")
    for path in label_paths:
        frames = [image for image in images if Path(image.name).parent.stem == path.stem]
        boxes = read_drone_boxes(path)
        reference = [boxes.get(round(get_frame_number(frame))) for frame in frames]
        (annotator := Annotator(window, frames, reference)).label_clip()
        rows.append(
            (
                len(frames),
                annotator.action_count,
                annotator.measure_right_fraction(),
                annotator.measure_mean_iou(),
                count_keyframes(reference),
            )
        )
        print("{:24} {:6} {:8} {:6.1%} {:9.2f} {:10}".format(path.stem, *rows[-1]), flush=True)
    print(
        "{:24} {:6g} {:8g} {:6.1%} {:9.2f} {:10g}".format(
            "median", *map(statistics.median, zip(*rows, strict=True))
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "clips", type=Path, help="a directory of NAME.mp4, with NAME.csv: frame,class,x1,y1,x2,y2"
    )
    parser.add_argument("--count", type=int, default=10, help="drone clips, evenly spaced in name order")
    parser.add_argument("--stride", type=int, default=1, help="import every Nth frame")
    options = parser.parse_args()
    if not (paths := [path for path in sorted(options.clips.glob("*.csv")) if read_drone_boxes(path)]):
        parser.error(f"{options.clips} has no CSV file with a drone")
    paths = sorted({paths[index * len(paths) // options.count] for index in range(options.count)})

    def copy_videos(directory: Path) -> None:
        for path in paths:  # without their labels
            shutil.copy(path.with_suffix(".mp4"), directory)

    import_and_review(copy_videos, ["--stride", options.stride], partial(label_clips, paths))
