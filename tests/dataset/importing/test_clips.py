import uuid
from collections import Counter

import pytest

from studio.dataset.importing.clips import identify_frames


@pytest.mark.parametrize(
    "template",
    [
        "{clip}_{n:04d}",
        "{clip}{n}",
        "{clip} ({n})",
        "{clip}_{n:04d}_rgb",
        "{clip}_{n:04d}rgb",
        "{clip}_{n:04d}_cam2",
        "{clip}_{n:04d}_1920x1080",
        "{clip}_{n:04d}_take7",
        "{clip}_{n:04d}_{digest}",
        "{clip}_{n:04d}_t{seconds:.3f}",
        "{clip}_{seconds:.2f}s",
        "{clip}_2024-05-01_12-{minute:02d}-{second:02d}",
        "{clip}_{minute}m{second:02d}s",
        "{clip}_{n}_JPEG_jpg.rf.{digest}",
        "{clip}/{n:06d}",
        "{clip}/{n:06d}_left",
    ],
)
@pytest.mark.parametrize("clip_names", [("harbour", "meadow"), ("video14_f", "video15_f")])
def test_frames_are_grouped_by_clip_and_ordered(template, clip_names):
    names = [
        template.format(
            clip=clip,
            n=n,
            seconds=n * 0.4,
            minute=n // 3,
            second=n % 3 * 20,
            digest=uuid.uuid5(uuid.NAMESPACE_OID, f"{clip}{n}").hex,
        )
        + ".jpg"
        for clip in clip_names
        for n in range(12)
    ]
    frames = identify_frames(names)
    for clip_frames in (frames[:12], frames[12:]):
        assert len({(frame.clip, frame.sequence) for frame in clip_frames}) == 1
        indices = [frame.index for frame in clip_frames]
        assert indices == sorted(set(indices))
    assert frames[0].clip != frames[12].clip


@pytest.mark.parametrize("streams", [("rgb", "ir"), ("cam1", "cam2"), ("0", "1")])
def test_streams_of_a_clip_are_separate_sequences(streams):
    frames = identify_frames([f"flight_{n:04d}_{stream}.jpg" for n in range(9) for stream in streams])
    assert len({frame.clip for frame in frames}) == 1
    assert list(Counter(frame.sequence for frame in frames).values()) == [9, 9]


@pytest.mark.parametrize("format_name", [str, lambda value: value.hex, lambda value: f"img_{value.hex[:16]}"])
def test_random_identifiers_are_not_a_clip(format_name):
    names = [f"{format_name(uuid.uuid5(uuid.NAMESPACE_OID, str(n)))}.jpg" for n in range(300)]
    assert max(Counter(frame.clip for frame in identify_frames(names)).values()) <= 10


def test_clip_name_may_follow_frame_index():
    frames = identify_frames([f"{n:04d}_{clip}.jpg" for n in range(5) for clip in ("north", "south")])
    assert list(Counter(frame.clip for frame in frames).values()) == [5, 5]
