"""Scoring the images of a selection for label errors, and storing the findings."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np

from studio.dataset.database.id_queries import query_image_ids
from studio.dataset.database.label_issues import read_appearance_scores, write_appearance_scores
from studio.dataset.database.predictions import read_predictions
from studio.dataset.database.project import Project
from studio.dataset.database.review import find_adjacent_ids
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import get_annotated_classes_by_source, get_sources_by_sequence
from studio.dataset.linking import Frame, load_frames
from studio.dataset.media.images import read_image
from studio.dataset.records import Box, Corners, Image
from studio.errors import StudioError
from studio.jobs import Job
from studio.processes import count_usable_cores
from studio.review.label_issues.appearance import (
    FloatArray,
    compute_descriptors,
    is_same_scene,
    make_thumbnail,
)
from studio.review.label_issues.features import ImageContext, convert_detections
from studio.review.label_issues.findings import Finding, store_findings
from studio.review.label_issues.rules import check_image, check_tracks
from studio.review.label_issues.scorer import (
    LabelIssueScorer,
    TrainingImage,
    generate_examples,
    list_scored_regions,
)

DEFAULT_STATUSES = ("unreviewed", "flagged")
MAX_EXAMPLES, MAX_SAMPLED_IMAGES = 4000, 800  # training time is cubic in the first
CONTEXT_RADIUS = 5
MIN_SCORE, MAX_FINDINGS = 0.001, 5
MIN_SECONDARY_SCORE = 0.05  # for all but an image's top finding
_BATCH_SIZE = 500
_UNREADABLE_REASON = "Its file is missing or damaged"


def apply_default_statuses(selection: Selection) -> Selection:
    """Return `selection` restricted to `DEFAULT_STATUSES`, unless it already has a status filter."""
    return replace(selection, statuses=selection.statuses or DEFAULT_STATUSES)


def rank_label_issues(
    project: Project, selection: Selection | None = None, detector: str | None = None, job: Job | None = None
) -> None:
    """Score the images of `selection` for label errors, and replace their stored findings.

    If `detector` is given, the predictions stored under that key are used too.
    """
    selection = apply_default_statuses((selection or Selection()).resolve_names(project.db))
    with ThreadPoolExecutor(count_usable_cores()) as readers:
        _Ranker(project, detector, job or Job(), readers).rank(query_image_ids(project, selection).tolist())


class _Ranker:
    def __init__(self, project: Project, detector: str | None, job: Job, readers: ThreadPoolExecutor) -> None:
        self._project, self._detector, self._job, self._readers = project, detector, job, readers
        self._get_thumbnail = lru_cache(2 * _BATCH_SIZE)(
            lambda image: make_thumbnail(read_image(project.file_of(image)))
        )
        self._classes = project.classes()
        self._class_ids = {name.casefold(): class_id for class_id, name in self._classes.items()}
        classes_by_source = get_annotated_classes_by_source(project)
        self._annotated_classes = {
            sequence_id: classes_by_source[source.id]
            for sequence_id, source in get_sources_by_sequence(project).items()
        }

    def rank(self, image_ids: list[int]) -> None:
        scorer = self._train_scorer(image_ids)
        for start in range(0, len(image_ids), _BATCH_SIZE):
            findings_by_image: dict[int, list[Finding]] = defaultdict(list)
            contexts = self._load_contexts(image_ids[start : start + _BATCH_SIZE], findings_by_image)
            batch_scores = self._score_appearance(scorer, contexts)
            for index, (context, scores) in enumerate(zip(contexts, batch_scores, strict=True), start):
                self._job.report_file_progress("Finding label issues", index, len(image_ids))
                image_findings = findings_by_image[context.image.id]
                image_findings += check_image(context.image, context.boxes, self._classes)
                if scores is None:
                    image_findings.append(Finding("file", _UNREADABLE_REASON, 1.0))
                elif scorer:
                    image_findings += scorer.score_image(context, scores)
            store_findings(
                self._project,
                {
                    context.image.id: _select_top_findings(findings_by_image[context.image.id], context)
                    for context in contexts
                },
            )

    def _load_contexts(
        self, image_ids: Sequence[int], findings_by_image: dict[int, list[Finding]] | None = None
    ) -> list[ImageContext]:
        """Return an `ImageContext` for each of `image_ids`, ordered by sequence, camera and step.

        If `findings_by_image` is given, the findings of the track checks are appended to it.
        """
        project, contexts, requested_ids = self._project, [], set(image_ids)
        with project.read_transaction():
            predictions = read_predictions(project, self._detector, image_ids) if self._detector else {}
            images = project.list_images_by_id(image_ids)
            for run in self._group_consecutive_frames(images):
                frames = load_frames(project, run)
                if findings_by_image is not None:
                    for index, finding in check_tracks(frames, self._classes):
                        if any(box.track for box in frames[index].boxes) or self._is_in_clip(run, index):
                            findings_by_image[run[index].id].append(finding)
                for index, image in enumerate(run):
                    if image.id in requested_ids:
                        detections = predictions.get(image.id)
                        class_detections = (
                            None
                            if detections is None
                            else convert_detections(detections, image, self._class_ids)
                        )
                        neighbour_labels = _list_neighbour_labels(frames, index)
                        annotated_classes = self._annotated_classes.get(image.sequence_id, set())
                        contexts.append(
                            ImageContext(
                                image,
                                frames[index].boxes,
                                neighbour_labels,
                                class_detections,
                                annotated_classes,
                            )
                        )
        return contexts

    def _is_in_clip(self, run: Sequence[Image], index: int) -> bool:
        """Return whether `run[index]` and its adjacent images have the same size and show the same scene.

        This excludes numbered still images whose boxes were linked into a track by chance.
        """
        neighbours = run[max(index - 1, 0) : index + 2]
        is_same_size = len({(image.width, image.height) for image in neighbours}) == 1
        try:
            return is_same_size and all(
                is_same_scene(*pair) for pair in pairwise(map(self._get_thumbnail, neighbours))
            )
        except (StudioError, OSError):
            return False

    def _group_consecutive_frames(self, images: Sequence[Image]) -> Iterator[list[Image]]:
        """Yield runs of consecutive frames that cover `images` and `CONTEXT_RADIUS` frames around each."""
        project = self._project
        for _, clip in groupby(images, lambda image: (image.sequence_id, image.camera)):
            run_ids: set[int] = set()
            for image in clip:
                neighbours = {
                    image.id,
                    *(
                        image_id
                        for direction in (-1, 1)
                        for image_id in find_adjacent_ids(project, image, direction * CONTEXT_RADIUS)
                    ),
                }
                if run_ids and run_ids.isdisjoint(neighbours):
                    yield project.list_images_by_id(list(run_ids))
                    run_ids = set()
                run_ids |= neighbours
            yield project.list_images_by_id(list(run_ids))

    def _train_scorer(self, image_ids: list[int]) -> LabelIssueScorer | None:
        """Return a scorer trained on a random sample of `image_ids`, or None if there are no examples.

        Without a detector, a sample smaller than `MAX_SAMPLED_IMAGES` is padded with other images of the
        project.
        """
        rng = random.Random(0)
        sample_ids = rng.sample(image_ids, min(MAX_SAMPLED_IMAGES, len(image_ids)))
        if image_ids and len(sample_ids) < MAX_SAMPLED_IMAGES and not self._detector:
            usable_ids = query_image_ids(self._project, Selection(statuses=("unreviewed", "accepted")))
            other_ids = np.setdiff1d(usable_ids, sample_ids).tolist()
            sample_ids += rng.sample(other_ids, min(MAX_SAMPLED_IMAGES - len(sample_ids), len(other_ids)))
        contexts_by_id = {context.image.id: context for context in self._load_contexts(sample_ids)}
        size_templates = [box for context in contexts_by_id.values() for box in context.labels]
        sampled_examples, remaining_count = [], MAX_EXAMPLES
        for context in filter(None, map(contexts_by_id.get, sample_ids)):
            if 0 < len(examples := generate_examples(context, size_templates)) <= remaining_count:
                sampled_examples.append((context, examples))
                remaining_count -= len(examples)
        descriptor_batches = self._readers.map(
            lambda item: self._read_descriptors(item[0].image, [example.corners for example in item[1]]),
            sampled_examples,
        )
        training_images: list[TrainingImage] = []
        for index, ((context, examples), descriptors) in enumerate(
            zip(sampled_examples, descriptor_batches, strict=True)
        ):
            self._job.report_file_progress("Training the label classifier", index, len(sampled_examples))
            if descriptors is not None:
                training_images.append((context, examples, descriptors))
        empty_count = sum(context.is_unexpectedly_empty for context in contexts_by_id.values())
        return (
            LabelIssueScorer(training_images, self._classes, empty_count / len(contexts_by_id))
            if training_images
            else None
        )

    def _score_appearance(
        self, scorer: LabelIssueScorer | None, contexts: Sequence[ImageContext]
    ) -> Iterator[FloatArray | None]:
        """Return an iterator over the appearance scores of `contexts`, with None for an unreadable image.

        Cached scores are reused.
        """
        project = self._project
        held_out_scores = scorer.held_out_scores if scorer else {}
        cache_keys = {context.image.id: self._compute_cache_key(context) for context in contexts}
        cached_scores = {
            image_id: read_appearance_scores(project, image_id, cache_key)
            for image_id, cache_key in cache_keys.items()
        }
        new_rows = []

        def score_regions(context: ImageContext) -> FloatArray | None:
            image, regions = context.image, list_scored_regions(context)
            if not project.has_complete_file(image):
                return None
            if not (scorer and regions):
                return np.empty((0, 1), np.float32)
            if len(held_out_scores.get(image.id, ())) == len(regions):
                return held_out_scores[image.id]
            if cached_bytes := cached_scores[image.id]:
                return np.frombuffer(cached_bytes, np.float32).reshape(len(regions), -1)
            if (descriptors := self._read_descriptors(image, regions)) is None:
                return None
            scores = scorer.score_appearance(descriptors)
            new_rows.append((cache_keys[image.id], scores.tobytes(), image.id))
            return scores

        results = list(self._readers.map(score_regions, contexts))
        write_appearance_scores(project, new_rows)
        return iter(results)

    def _compute_cache_key(self, context: ImageContext) -> str:
        inputs = context.image.fingerprint, list_scored_regions(context), self._detector, len(self._classes)
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]

    def _read_descriptors(self, image: Image, regions: Sequence[Corners]) -> FloatArray | None:
        """Return the descriptors of `regions`, or None if the file cannot be read."""
        try:
            return compute_descriptors(read_image(self._project.file_of(image)), regions)
        except (StudioError, OSError):
            return None


def _list_neighbour_labels(frames: Sequence[Frame], index: int) -> list[list[Box]]:
    neighbours = (*frames[max(index - CONTEXT_RADIUS, 0) : index], *frames[index + 1 :][:CONTEXT_RADIUS])
    return [[box for box in frame.boxes if not box.ignored] for frame in neighbours]


def _select_top_findings(findings: list[Finding], context: ImageContext) -> list[Finding]:
    """Return up to `MAX_FINDINGS` of the open `findings` by descending score, at most one per box.

    Findings on a box that a user has accepted are dropped.
    """
    top_findings: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: -finding.score):
        if finding.score >= (MIN_SECONDARY_SCORE if top_findings else MIN_SCORE) and finding.is_open(
            context.boxes
        ):
            top_findings.setdefault(finding.box_id or finding.region or finding.kind, finding)
    return list(top_findings.values())[:MAX_FINDINGS]
