"""Finding the layouts that must share a split, because they contain duplicates or frames of one clip."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from studio.dataset.database.project import Project
from studio.dataset.database.sources import get_source_details, list_sources
from studio.dataset.database.splits import (
    Assigner,
    Layout,
    find_duplicate_layout_ids,
    get_fixed_splits,
    list_imported_names,
)
from studio.dataset.formats.file_index import parse_split_name, strip_video_suffix
from studio.dataset.importing.clips import identify_frames
from studio.dataset.near_duplicates import DisjointSets
from studio.dataset.records import SPLITS

MAX_LISTED_CLIPS = 3
# Names that are too common to identify a clip.
_GENERIC_NAME = re.compile(
    r"(?:[\W\d_]|frames?|images?|img|photo(?:graph)?|pic(?:ture)?|dsc[fn]?|dji|still|(?:screen|snap)?shot"
    r"|sample|scene|out(?:put)?|drone|uav|bird|sky)*|video|clip",
    re.IGNORECASE,
)
# In lower case. Anti-UAV names its extracted frames `visibleI0001`, and DJI appends a letter for the camera.
_MODALITY_WORD = re.compile(
    r"(?<![a-z])(?:(?:visible|infrared)i?|rgb|vis|eo|thermal|(?:[lms]w|[nt])?ir)(?![a-z])"
    r"|(?<=\d{4})_[tvwz](?![a-z\d])"
)


@dataclass(slots=True)
class LayoutGroup:
    """A set of `layouts` that must get the same split.

    `fixed_splits` are the splits of the layouts that an import or a user assigned and that share a duplicate
    or a clip with the group.
    """

    layouts: list[Layout] = field(default_factory=list)
    fixed_splits: set[str] = field(default_factory=set)


def group_layouts(project: Project, layouts: list[Layout]) -> list[LayoutGroup]:
    """Return the automatically assigned `layouts`, grouped by shared near-duplicates and clips.

    Two groups are not merged merely because both are linked to the same fixed layout.
    """
    movable_layouts = {layout.id: layout for layout in layouts if layout.assigner == Assigner.STUDIO}
    fixed_splits = {layout.id: layout.split for layout in layouts if layout.assigner != Assigner.STUDIO}
    sets, constraints = DisjointSets[int](), []
    if movable_layouts and len(layouts) > 1:
        for linked_ids in (*find_duplicate_layout_ids(project), *_find_clip_links(project).values()):
            if member_ids := [layout_id for layout_id in linked_ids if layout_id in movable_layouts]:
                for layout_id in member_ids[1:]:
                    sets.merge_sets(member_ids[0], layout_id)
                constraints.append((member_ids[0], filter(None, map(fixed_splits.get, linked_ids))))
    groups: dict[int, LayoutGroup] = defaultdict(LayoutGroup)
    for layout in movable_layouts.values():
        groups[sets.find_root(layout.id)].layouts.append(layout)
    for layout_id, splits in constraints:
        groups[sets.find_root(layout_id)].fixed_splits.update(splits)
    return list(groups.values())


@dataclass(slots=True)
class _ClipPart:
    """The layouts and frame indices of a clip within one directory of one source."""

    layout_ids: set[int] = field(default_factory=set)
    indices: set[float] = field(default_factory=set)


def _find_clip_links(project: Project, source_id: int | None = None) -> dict[tuple[object, ...], set[int]]:
    """Return the layout ids of each clip that has several layouts. Each key starts with the clip's name."""
    rows = list_imported_names(project, source_id)
    frames = identify_frames([name for _, name, _ in rows])
    parts: dict[tuple[int, str], _ClipPart] = defaultdict(_ClipPart)
    for (part_source_id, _, layout_id), frame in zip(rows, frames, strict=True):
        if frame.index >= 0:
            part = parts[part_source_id, frame.clip]
            part.layout_ids.add(layout_id)
            part.indices.add(frame.index)

    @cache
    def strip_split_names(directory: str) -> tuple[str, ...]:
        return tuple(name for name in directory.split("/") if not parse_split_name(name))

    # A clip may continue in another split's directory, or in any source if its name is not generic.
    candidates: dict[tuple[object, ...], list[_ClipPart]] = defaultdict(list)
    links: dict[tuple[object, ...], set[int]] = defaultdict(set)
    for (part_source_id, clip), part in parts.items():
        directory, _, name = clip.rpartition("/")
        location = name, part_source_id, strip_split_names(directory)
        if _GENERIC_NAME.fullmatch(name):
            links[name, part_source_id, directory] |= part.layout_ids
            candidates[location].append(part)
        else:
            links[location] |= part.layout_ids
            candidates[name,].append(part)
    for key, members in candidates.items():
        # Parts that repeat a frame index are different clips.
        if len(members) > 1 and max(Counter(n for part in members for n in part.indices).values()) == 1:
            links[key] = set().union(*(part.layout_ids for part in members))
    links |= _find_modality_links(project, parts)
    return {key: layout_ids for key, layout_ids in links.items() if len(layout_ids) > 1}


def _find_modality_links(
    project: Project, parts: Mapping[tuple[int, str], _ClipPart]
) -> dict[tuple[object, ...], set[int]]:
    """Return the layout ids of the clips whose paths differ only in a modality, as `a/rgb` and `a/ir` do.

    `parts` is keyed by source id and clip. Paths include the source's, since each video may be a source.
    """
    source_paths = {
        source.id: get_source_details(project, source).get("path", str(source.id))
        for source in list_sources(project)
        if source.kind == "import"
    }

    @cache
    def split_directory(source_id: int, directory: str) -> tuple[tuple[str, ...], int]:
        components = re.split(r"[\\/]", f"{source_paths.get(source_id)}/{directory}")
        return _remove_modality_words("/".join(map(strip_video_suffix, components)))

    layout_ids: dict[tuple[str, ...], set[int]] = defaultdict(set)
    names: dict[tuple[str, ...], str] = {}
    for (source_id, clip), part in parts.items():
        directory, _, name = clip.rpartition("/")
        directory_words, directory_match_count = split_directory(source_id, directory)
        name_words, name_match_count = _remove_modality_words(name)
        layout_ids[words := directory_words + name_words] |= part.layout_ids
        if directory_match_count or name_match_count:
            names.setdefault(words, name)
    return {(name, words): layout_ids[words] for words, name in names.items()}


def _remove_modality_words(path: str) -> tuple[tuple[str, ...], int]:
    """Return the lower-case words of `path` that name no modality, and the number of those that do."""
    remainder, match_count = _MODALITY_WORD.subn(" ", path.lower())
    return tuple(re.findall(r"[^\W_]+", remainder)), match_count


def describe_clip_leaks(project: Project, source_id: int) -> list[str]:
    """Return a list with one warning if a clip of `source_id` has frames in several splits.

    Otherwise return an empty list.
    """
    splits = get_fixed_splits(project, source_id)
    if len(set(splits.values())) < 2:
        return []
    leaks = {}
    for (name, *_), layout_ids in _find_clip_links(project, source_id).items():
        if len(clip_splits := {splits[layout_id] for layout_id in layout_ids if layout_id in splits}) > 1:
            leaks[str(name) or "numbered files"] = " and ".join(sorted(clip_splits, key=SPLITS.index))
    examples = ", ".join(f"{name} ({leaks[name]})" for name in sorted(leaks)[:MAX_LISTED_CLIPS])
    warning = (
        f"Clips with frames in more than one split, which inflates metrics: {len(leaks):,}, "
        f"such as {examples}. `simd3 split PROJECT SOURCE auto` reassigns the source by clip."
    )
    return [warning] if leaks else []
