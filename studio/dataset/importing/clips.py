"""Inferring from file names which images are frames of one clip."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

# Roboflow appends a hash to each name, after the previous extensions.
_EXTENSIONS_PATTERN = re.compile(r"(?:[._](?:jpe?g|png|bmp))*(?:\.rf\.[0-9a-f]+)?\.\w+$", re.IGNORECASE)
_NUMBER_PATTERN = re.compile(
    # Digits that are no frame index: UUIDs, hashes, resolutions, and camera, tile or version numbers.
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![a-z\d])(?=\d*[a-f]+\d+[a-f])[0-9a-f]{8,}(?![a-z\d])"
    r"|\d{3,4}x\d{3,4}"
    r"|(?<![a-z])(?:cam|camera|ch|view|tile|crop|aug|copy|v)[-_ ]?\d{1,2}(?!\d)"
    # A frame index: a time of day or a duration, a decimal number of seconds, or an integer.
    r"|(?P<index>(?:\d{4}-\d\d-\d\d[-_ T])?\d\d[-_.:h]\d\d[-_.:m]\d\d(?:[-_.s]\d+)?(?!\d)"
    r"|\d+m\d\d(?=s)|\d+(?:\.\d+)?)",
    re.IGNORECASE,
)
MIN_FRAMES_PER_NUMBERED_STREAM = 8
_LONG_NUMBER_AT_END = re.compile(r"\d{4}[-_]$")
_SEPARATORS = " -_.()"
_ATTACHED_LETTERS = re.compile(r"[^\W\d_]*")
_STREAM_WORDS = re.compile(
    r"(?<![a-z])(?:rgb|ir|thermal|visible|depth|colou?r|left|right|cam(?:era)?\d+)(?![a-z])", re.IGNORECASE
)


@dataclass(slots=True)
class FrameIdentity:
    """The clip, sequence and frame index that are inferred from an image's file name.

    `sequence` is `clip` plus any stream suffix, such as `_rgb`. `index` is -1 if the name has no number.
    """

    clip: str
    sequence: str
    index: float


class _IndexCandidate(NamedTuple):
    """A file name split into `prefix`, `number` and `suffix`, where `number` may be the frame index."""

    prefix: str
    number: str
    suffix: str

    @property
    def clip(self) -> str:
        if not self.suffix:
            return self.prefix.rstrip(_SEPARATORS)
        if self.prefix.rpartition("/")[2]:
            # Letters attached to the number distinguish random identifiers, such as `x7Gh2`.
            match = _ATTACHED_LETTERS.match(self.suffix)
            qualifier = match[0] if match else ""
        else:
            qualifier = self.suffix  # as in `0001_harbour`
        qualifier = _STREAM_WORDS.sub("", qualifier).strip(_SEPARATORS)
        return self.prefix.rstrip(_SEPARATORS) + (f"#{qualifier}" if qualifier else "")


def identify_frames(names: Sequence[str]) -> list[FrameIdentity]:
    """Return the clip, sequence and frame index of each of `names`.

    `names` are relative paths with forward slashes. The frame index is the last number in a name that varies
    among the names with the same text before that number. Ambiguous names are grouped into one clip.
    """
    stems = [_strip_extensions(name) for name in names]
    prefixes = [stem.rstrip("0123456789") for stem in stems]
    stems_by_prefix: dict[str, set[str]] = defaultdict(set)
    for prefix, stem in zip(prefixes, stems, strict=True):
        stems_by_prefix[prefix].add(stem)
    # Most names end in their frame index. That is decided once per prefix, which is much faster.
    clips_by_prefix = {
        prefix: prefix.rstrip(_SEPARATORS)
        for prefix, prefix_stems in stems_by_prefix.items()
        if len(prefix_stems) > 1
        and _list_candidates(max(prefix_stems))[-1].prefix == prefix
        and not (_LONG_NUMBER_AT_END.search(prefix) and max(map(len, prefix_stems)) == len(prefix) + 1)
    }
    other_stems = [
        stem for prefix, stem in zip(prefixes, stems, strict=True) if prefix not in clips_by_prefix
    ]
    other_frames = iter(_resolve_candidates(other_stems, set(clips_by_prefix.values())))
    return [
        next(other_frames)
        if (clip := clips_by_prefix.get(prefix)) is None
        else FrameIdentity(clip, clip, _parse_index(stem[len(prefix) :]))
        for prefix, stem in zip(prefixes, stems, strict=True)
    ]


def _resolve_candidates(stems: list[str], known_clips: set[str]) -> list[FrameIdentity]:
    candidates = [_list_candidates(stem) for stem in stems]
    numbers_by_clip: dict[str, set[str]] = defaultdict(set)
    for stem_candidates in candidates:
        for candidate in stem_candidates:
            numbers_by_clip[candidate.clip].add(candidate.number)

    def select_candidate(stem_candidates: list[_IndexCandidate]) -> _IndexCandidate:
        if len(stem_candidates) == 1:
            return stem_candidates[0]
        # As in `flight_0001_2`, where the last digit numbers a camera or a tile.
        is_stream_number = len(stem_candidates[-1].number) == 1 and _LONG_NUMBER_AT_END.search(
            stem_candidates[-1].prefix
        )
        if (
            is_stream_number
            and len(numbers_by_clip[stem_candidates[-2].clip]) >= MIN_FRAMES_PER_NUMBERED_STREAM
        ):
            return stem_candidates[-2]
        for candidate in reversed(stem_candidates):
            if len(numbers_by_clip[candidate.clip]) > 1 or candidate.clip in known_clips:
                return candidate
        return stem_candidates[-1]

    selected_candidates = [select_candidate(stem_candidates) for stem_candidates in candidates]
    stream_lengths = Counter(
        (candidate.clip, candidate.suffix) for candidate in selected_candidates if candidate.suffix
    )
    frames = []
    for candidate in selected_candidates:
        clip = candidate.clip
        if stream_lengths[clip, candidate.suffix] > 1:
            sequence = f"{candidate.prefix}#{candidate.suffix}"
        elif candidate.suffix and len(numbers_by_clip[clip]) == 1:
            sequence = "".join(candidate)  # a single image with digits inside its name
        else:
            sequence = clip
        frames.append(FrameIdentity(clip, sequence, _parse_index(candidate.number)))
    return frames


def _strip_extensions(name: str) -> str:
    stem = name.rpartition(".")[0]
    if stem[-1:].isdigit() and ".rf." not in stem:
        return stem
    return _EXTENSIONS_PATTERN.sub("", name).rstrip(")")


def _list_candidates(stem: str) -> list[_IndexCandidate]:
    prefix = stem.rstrip("0123456789")
    return [
        _IndexCandidate(stem[: match.start()], match[0], stem[match.end() :])
        for match in _NUMBER_PATTERN.finditer(stem, stem.rfind("/") + 1)
        if match["index"]
    ] or [_IndexCandidate(prefix, stem[len(prefix) :], "")]


def _parse_index(number: str) -> float:
    if not number:
        return -1
    if number.isdecimal():
        return int(number[-18:])
    if number.replace(".", "", 1).isdecimal():
        return float(number)
    return int(re.sub(r"\D", "", number)[-18:])


def parse_frame_name(name: str) -> tuple[str, float]:
    """Return the sequence and frame index of the file `name`, whose last number is taken as the index."""
    [frame] = identify_frames([name])
    return frame.sequence, frame.index
