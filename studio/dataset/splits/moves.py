"""Moving a source or its clips to another split, and undoing such moves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source
from studio.dataset.database.split_moves import (
    count_source_images,
    describe_last_move,
    get_layout_states,
    insert_move,
    iterate_image_parents,
    record_layout_states,
    revert_last_move,
)
from studio.dataset.database.splits import Assigner, count_images_by_split, get_image_splits, set_layout_split
from studio.dataset.names import fold_case
from studio.dataset.records import SPLITS
from studio.dataset.splits.assignment import assign_splits
from studio.dataset.splits.groups import describe_clip_leaks
from studio.errors import StudioError

AUTOMATIC = "auto"
MAX_LISTED_NAMES = 8


@dataclass(frozen=True)
class Clip:
    """The layouts of a source that share a `name`. `splits` contains its image count by split."""

    name: str
    layout_ids: list[int]
    splits: Counter[str]

    def describe_splits(self) -> str:
        return ", ".join(f"{split} {count:,}" for split, count in self.splits.items())


@dataclass(frozen=True)
class MoveReport:
    """The result of a move between splits.

    `moved_images` is the number of images whose split changed, and `splits` has the project's image count by
    split after the move.
    """

    description: str
    moved_images: int
    splits: dict[str, int]
    notes: list[str]

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{split} {count:,}" for split, count in self.splits.items())
        headline = f"{self.description}. Images that changed split: {self.moved_images:,}. Now: {counts}."
        return "\n".join([headline, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the `--json` keys of `simd3 split`."""
        return {
            "description": self.description,
            "moved_images": self.moved_images,
            "splits": self.splits,
            "notes": self.notes,
        }


def list_clips(project: Project, source: Source) -> list[Clip]:
    """Return the clips of `source`, sorted by name.

    For an import, these are its clips and single images. For a capture, each layout is one clip.
    """
    clips: dict[str, Clip] = {}
    for layout_id, key, split, image_count in count_source_images(project, source.id):
        # An imported layout's key is "source id/original split/clip", with "#" for an inner frame index.
        name = (key.split("/", 2)[-1] or "#") if source.kind == "import" else key
        name += "#" * name.endswith("/")
        clip = clips.setdefault(name, Clip(name, [], Counter()))
        clip.splits[split] += image_count
        if layout_id not in clip.layout_ids:
            clip.layout_ids.append(layout_id)
    return [clips[name] for name in sorted(clips)]


def move_to_split(project: Project, source: Source, split: str, clip_names: Sequence[str] = ()) -> MoveReport:
    """Move the clips of `source` named in `clip_names` to `split`, and return a report.

    If `clip_names` is empty, move the whole source. A `split` of "auto" restores automatic assignment.
    """
    if split not in (*SPLITS, AUTOMATIC):
        raise StudioError(f"'{split}' is not a split. Choose from: {', '.join(SPLITS)}, {AUTOMATIC}.")
    target_split = None if split == AUTOMATIC else split
    project.require_writable()
    assign_splits(project)
    with project.transaction():
        clips = _select_clips(list_clips(project, source), clip_names, source)
        layout_ids = {layout_id for clip in clips for layout_id in clip.layout_ids}
        subject = source.name
        if clip_names:
            subject = f"{clips[0].name if len(clips) == 1 else f'{len(clips):,} clips'} of {subject}"
        description = f"{subject} to {target_split or 'automatic splits'}"
        move_id = insert_move(project, source.id, target_split, description, is_whole_source=not clip_names)

        previous_states, previous_splits = get_layout_states(project), get_image_splits(project)
        assigner = Assigner.USER if target_split else Assigner.STUDIO
        for layout_id in layout_ids:
            set_layout_split(project, layout_id, target_split, assigner)
        record_layout_states(project, move_id, [previous_states[layout_id] for layout_id in layout_ids])
        assign_splits(project)
        # Undo must also revert the layouts that moved as duplicates, or to refill train or val.
        indirect_states = [
            previous_states[layout_id]
            for layout_id, state in get_layout_states(project).items()
            if state != previous_states[layout_id] and layout_id not in layout_ids
        ]
        record_layout_states(project, move_id, indirect_states)
        notes = describe_clip_leaks(project, source.id)
        changed_ids = _find_changed_images(project, previous_splits)
        if indirect_count := sum(
            image_id in changed_ids and (source_id != source.id or layout_id not in layout_ids)
            for image_id, source_id, layout_id in iterate_image_parents(project)
        ):
            notes.append(
                f"Of those, {indirect_count:,} were not selected: they show the same clip or scene, "
                "or are needed in train or val."
            )
        return _create_report(project, f"Moved {description}", len(changed_ids), notes)


def undo_last_move(project: Project) -> MoveReport:
    with project.transaction():
        if not (description := describe_last_move(project)):
            raise StudioError(f"{project.directory} has no move between splits to undo.")
        previous_splits = get_image_splits(project)
        revert_last_move(project)
        assign_splits(project)
        moved_count = len(_find_changed_images(project, previous_splits))
        return _create_report(project, f"Undid the move of {description}", moved_count, [])


def _select_clips(clips: list[Clip], names: Sequence[str], source: Source) -> list[Clip]:
    """Return the `clips` that match `names`. A name without a directory matches in every directory."""
    if not names:
        return clips
    clips_by_alias: dict[str, list[Clip]] = {}
    for clip in clips:
        base_name = fold_case(clip.name.rpartition("/")[2])
        for alias in {fold_case(clip.name), base_name, base_name.partition("#")[0].rstrip(" -_.")}:
            clips_by_alias.setdefault(alias, []).append(clip)
    clips_by_name = {clip.name: [clip] for clip in clips}
    selected_clips: dict[str, Clip] = {}
    for name in names:
        if not (matches := clips_by_name.get(name) or clips_by_alias.get(fold_case(name))):
            examples = ", ".join(clip.name for clip in clips[:MAX_LISTED_NAMES])
            raise StudioError(
                f"'{name}' is not among the clips of {source.name}: {examples}"
                f"{', …' * (len(clips) > MAX_LISTED_NAMES)}. `simd3 split PROJECT SOURCE` lists them."
            )
        selected_clips |= {clip.name: clip for clip in matches}
    return list(selected_clips.values())


def _find_changed_images(project: Project, previous_splits: dict[int, str | None]) -> set[int]:
    return {image_id for image_id, _ in get_image_splits(project).items() - previous_splits.items()}


def _create_report(project: Project, description: str, moved_count: int, notes: list[str]) -> MoveReport:
    counts = dict.fromkeys(SPLITS, 0) | count_images_by_split(project)
    notes = notes + [f"The {split} split is empty." for split in ("train", "val") if not counts[split]]
    return MoveReport(description, moved_count, counts, notes)
