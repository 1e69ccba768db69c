"""Reading a project's adaptations and decoding the images of one. All of it runs on a thread."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from PySide6.QtGui import QImage

from studio.dataset.database.project import Project
from studio.workflows.adaptation.records import Adaptation
from studio.workflows.adaptation.store import get_adaptation_directory, list_adaptations


@dataclass(frozen=True)
class AdaptationListing:
    """The `names` of all adaptations, newest first, and the `selected` one with its `images` by file name.

    The image of a missing or damaged file is null.
    """

    names: tuple[str, ...] = ()
    selected: Adaptation | None = None
    images: dict[str, QImage] = field(default_factory=dict, compare=False)

    def get_image(self, name: str) -> QImage:
        return self.images.get(name, QImage())


def load_listing(project: Project, selected_name: str | None) -> AdaptationListing:
    """Select the adaptation `selected_name`, or the newest if there is none of that name."""
    adaptations = {adaptation.name: adaptation for adaptation in list_adaptations(project)}
    if not (selected := adaptations.get(selected_name or "") or next(iter(adaptations.values()), None)):
        return AdaptationListing()
    image_names = [crop.image_name for track in selected.doubtful_tracks for crop in track.crops]
    if selected.view:
        image_names += [selected.view.image_name, selected.view.sky_mask_name]
    directory = get_adaptation_directory(project, selected.name)
    images = {name: _read_image(directory / name) for name in image_names}
    return AdaptationListing(tuple(adaptations), selected, images)


def _read_image(path: Path) -> QImage:
    try:
        return _decode_image(path, path.stat().st_mtime_ns)
    except OSError:
        return QImage()


@lru_cache(maxsize=128)
def _decode_image(path: Path, modified_ns: int) -> QImage:
    return QImage.fromData(path.read_bytes())
