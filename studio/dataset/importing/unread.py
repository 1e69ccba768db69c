"""Naming the files of a dataset that no reader took."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import ImportProblem
from studio.dataset.formats.writing import MANIFEST_NAME
from studio.dataset.media.normalization import open_image

_SAMPLE_BYTES = 65_536
_MAX_NOTED_FILES = 10
_SUFFIXES_BY_CAUSE = {
    "it is an image in a format that cannot be read; convert it to JPEG, PNG or TIFF": (
        ".gif .jp2 .j2k .jxl .pgm .ppm .pnm .pbm .tga .psd .exr .hdr .fits .dcm .mpo .insp "
        ".dng .cr2 .cr3 .nef .arw .raf .orf .rw2 .pef .srw .gpr .raw"
    ),
    "it is a video in a format that cannot be read; convert it to MP4": (
        ".mxf .vob .mod .tod .dv .ogv .rm .rmvb .3g2 .f4v .h264 .h265 .264 .265 .hevc .mjpg .mjpeg .y4m .yuv "
        ".m2v .mpe .mpv .qt .divx .trp .dav .seq .csq .ravi .insv .360 .braw .r3d .bag .mcap"
    ),
    "it may hold labels, but its format cannot be read; convert it to CSV or COCO": (
        ".mat .xls .xlsx .ods .parquet .tfrecord .tfrecords .record .pkl .pickle .npy .npz .h5 .hdf5 "
        ".xgtf .geojson .odgt .ann .gt .idl .vbb"
    ),
    "it is an archive inside the dataset; unpack it, or import it by itself": (
        ".zip .tar .gz .tgz .bz2 .xz .7z .rar"
    ),
}
_DOCUMENT_NAME = re.compile(r"readme|licen[sc]e|copying|notice|requirements")
_IMAGE_LIST_PATH = re.compile(r"(?:^|/)(?:imagesets/|(?:train|val|test)\w*\.txt$)")
_LABEL_CONTENT = re.compile(
    rb"(?i)(?<![a-z])(?:b?box(?:es)?|bndbox|rect(?:angle)?s?|bounding|x_?min|polygons?|annotations?|regions?"
    rb"|keypoints?|detections?)(?![a-z])"
)
_NUMBER_ROW = re.compile(rb"(?:(?<![\w.:-])-?\d{1,6}(?:\.\d{1,20})?(?:[ \t,;]{1,20}|,\s{1,20})){3}-?\d")


def is_document(path: str) -> bool:
    """Return whether `path` describes the dataset, as a README, a licence or an export's manifest does."""
    name = posixpath.basename(path).lower()
    return name == MANIFEST_NAME or bool(_DOCUMENT_NAME.match(name))


def find_unsupported_files(file_index: FileIndex) -> Iterator[ImportProblem]:
    """Yield a problem for each file whose suffix denotes labels or media that no reader supports."""
    for cause, suffixes in _SUFFIXES_BY_CAUSE.items():
        for path in file_index.list_by_suffix(*suffixes.split()):
            yield ImportProblem(path, "", cause)


def check_single_frame(file_index: FileIndex, image: str) -> Iterator[ImportProblem]:
    """Yield a problem if `image` is a TIFF stack or an animation. A smaller second page is an overview."""
    if not image.lower().endswith((".tif", ".tiff", ".avif", ".webp")):
        return
    # Pillow raises the last two for a damaged TIFF directory.
    with suppress(ParseError, TypeError, KeyError), open_image(file_index.get_absolute_path(image)) as opened:
        if getattr(opened, "is_animated", False):
            first_size = opened.size
            opened.seek(1)
            if opened.size == first_size:
                cause = "it has several frames, and only the first is read; save each frame as an image"
                yield ImportProblem(image, "", cause)


def report_unread_files(
    file_index: FileIndex, paths: Iterable[str], problems: list[ImportProblem], notes: list[str]
) -> None:
    """Append a problem for each of the text files `paths` that looks like labels, and one note for the rest.

    A dataset's documents and image lists are not reported.
    """
    other_paths = []
    for path in sorted(paths):
        if is_document(path):
            continue
        sample = b""
        with suppress(OSError), open(file_index.get_absolute_path(path), "rb") as stream:
            sample = stream.read(_SAMPLE_BYTES).replace(b"\0", b"")  # as in UTF-16
        if _NUMBER_ROW.search(sample) or (
            not path.lower().endswith(".txt") and _LABEL_CONTENT.search(sample)
        ):
            problems.append(
                ImportProblem(path, "", "it looks like labels, but is in no format that can be read")
            )
        elif not _IMAGE_LIST_PATH.search(path.lower()):
            other_paths.append(path)
    if other_paths:
        remainder_count = len(other_paths) - _MAX_NOTED_FILES
        remainder = f" and {remainder_count:,} more" if remainder_count > 0 else ""
        notes.append(f"No labels were found in {', '.join(other_paths[:_MAX_NOTED_FILES])}{remainder}.")
