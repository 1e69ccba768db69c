"""Adapts to each drone scene of the Halmstad clips from two of them, and scores the scene's other clips.

The two clips are the scene's first by number, and their labels are not read. The recommended model and the
starter then track the other clips with default settings. Photographs measure what the model has forgotten.
"""

import re
from pathlib import Path

from benchmarks.support.processes import run_simd3
from benchmarks.support.tracking import load_model, track_video
from benchmarks.support.training_sets import create_parser, import_real_test_set
from benchmarks.video.clip_accuracy import read_labels
from studio.evaluation.metrics.tracks import TrackCounts

ADAPTATION_CLIP_COUNT = 2
SCENES = {  # the clip numbers of each
    "field": set(range(1, 22)),
    "birches": set(range(54, 101)) - {69},
    "clouds": {69, *range(109, 115)},
}


def list_scene_clips(clip_directory: Path, scene: str) -> list[Path]:
    matches = ((path, re.search(r"drone_(\d+)$", path.stem)) for path in sorted(clip_directory.glob("*.mp4")))
    return [path for path, match in matches if match and int(match[1]) in SCENES[scene]]


def score_clips(model: str, paths: list[Path], *totals: TrackCounts) -> None:
    """Add the drone tracks of `model` in the clips at `paths` to each of `totals`."""
    detector, thresholds = load_model(model)
    for path in paths:
        times_s, tracks = track_video(detector, thresholds, path)
        labels = read_labels(path.with_suffix(".csv"), len(times_s))["drone"]
        for counts in totals:
            counts.add_clip(times_s, labels, [item for item in tracks if item.track.class_name == "drone"])


def measure_drone_ap50(project_directory: Path, model: str) -> float:
    evaluation = run_simd3("evaluate", project_directory, model, "--split", "test").output
    return evaluation["classes"]["drone"]["map50"]


def format_comparison(before: TrackCounts, after: TrackCounts) -> str:
    return (
        f"errors (1 - drone F1) {1 - before.f1:.4f} -> {1 - after.f1:.4f}, "
        f"false drone tracks {before.false_track_count} -> {after.false_track_count}"
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("clip_directory", type=Path, help="NAME.mp4 and NAME.csv, as for video.clip_accuracy")
    parser.add_argument("--photographs", type=Path, help="a YOLO dataset of drones (0) and birds (1)")
    parser.add_argument("--scene", choices=SCENES, action="append", help="default: all")
    options = parser.parse_args()

    totals, photograph_project = (TrackCounts(), TrackCounts()), options.working_directory / "photographs"
    if options.photographs and not photograph_project.exists():
        import_real_test_set(photograph_project, options.photographs)
    for scene in options.scene or SCENES:
        paths = list_scene_clips(options.clip_directory, scene)
        if len(paths) <= ADAPTATION_CLIP_COUNT:
            parser.error(f"{options.clip_directory} has only {len(paths)} clips of the scene {scene}")
        adaptation = run_simd3("adapt", options.working_directory / scene, *paths[:ADAPTATION_CLIP_COUNT])
        print(
            f"{scene}: adapted in {adaptation.cpu_s:.0f} s of CPU time, {adaptation.peak_mb:.0f} MB at most.",
            adaptation.output["reason"],
            flush=True,
        )
        models, scene_counts = ("starter", adaptation.output["weights"]), (TrackCounts(), TrackCounts())
        for model, counts, total in zip(models, scene_counts, totals, strict=True):
            score_clips(model, paths[ADAPTATION_CLIP_COUNT:], counts, total)
        print(f"  {len(paths) - ADAPTATION_CLIP_COUNT} clips:", format_comparison(*scene_counts), flush=True)
        if options.photographs:
            before, after = (measure_drone_ap50(photograph_project, model) for model in models)
            print(f"  drone AP50 on the photographs: {before:.3f} -> {after:.3f}", flush=True)
    print("All scenes:", format_comparison(*totals))
