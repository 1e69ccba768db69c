"""Accuracy of a model's tracks on labelled clips: F1 per frame, clips with a true track, and false tracks.

Each NAME.mp4 has a NAME.csv with the columns frame, class, x1, y1, x2 and y2. Tracks are scored as in
`simd3 evaluate`: a track is false if fewer than half of its boxes match a label of its class.
"""

import argparse
import csv
import math
import statistics
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.support.tracking import load_model, track_video
from studio.dataset.records import Box
from studio.evaluation.metrics.tracks import TrackCounts


def read_labels(path: Path, frame_count: int) -> dict[str, list[list[Box]]]:
    """Return the boxes of each frame by class name. The nth box of every frame is taken as one target."""
    labels: dict[str, list[list[Box]]] = defaultdict(lambda: [[] for _ in range(frame_count)])
    for row in csv.DictReader(path.read_text().splitlines()):
        if (frame_index := int(row["frame"])) < frame_count:
            boxes = labels[row["class"]][frame_index]
            x1, y1, x2, y2 = (float(row[key]) for key in ("x1", "y1", "x2", "y2"))
            boxes.append(Box(0, x1, y1, x2, y2, track=f"target{len(boxes)}"))
    return labels


def format_counts(counts: TrackCounts) -> str:
    return (
        f"precision {counts.matched_label_count / max(counts.box_count, 1):.2f}, "
        f"recall {counts.matched_label_count / max(counts.label_count, 1):.2f}, F1 {counts.f1:.2f}, "
        f"{counts.false_track_count} false tracks, "
        f"median time to first detection {statistics.median(counts.delays_s or [math.nan]):.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip_directory", type=Path)
    parser.add_argument("--model", default="starter")
    options = parser.parse_args()
    if not (paths := sorted(options.clip_directory.glob("*.mp4"))):
        parser.error(f"{options.clip_directory} has no MP4 files")
    detector, thresholds = load_model(options.model)
    class_counts = {name: TrackCounts() for name in detector.class_names.values()}
    labelled_clip_counts, found_clip_counts = Counter[str](), Counter[str]()
    for path in paths:
        times_s, tracks = track_video(detector, thresholds, path)
        labels = read_labels(path.with_suffix(".csv"), len(times_s))
        for name, counts in class_counts.items():
            found_target_count = len(counts.delays_s)
            counts.add_clip(times_s, labels[name], [item for item in tracks if item.track.class_name == name])
            labelled_clip_counts[name] += any(labels[name])
            found_clip_counts[name] += len(counts.delays_s) > found_target_count
    print(f"{len(paths)} clips")
    for name, counts in class_counts.items():
        print(
            f"{name}: {found_clip_counts[name]} of {labelled_clip_counts[name]} clips found,",
            format_counts(counts),
        )
