"""Reading the buffers, materials and textures that a model refers to, from its own directory only."""

import base64
import io
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from studio.dataset.files import ParseError, read_bytes

MAX_FILE_BYTES = 150_000_000
_MAX_TEXTURE_SIDE_PX = 512  # more detail would only alias in vertex colours
_TEXTURE_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "DDS", "TGA")


class ModelDirectory:
    """The directory of the model file `model_path`. `warnings` lists what the model lacks to look right."""

    def __init__(self, model_path: Path) -> None:
        self.model_path = model_path
        self.warnings: list[str] = []
        self._root = model_path.parent.resolve()

    def add_warning(self, clause: str) -> None:
        if (warning := f"{self.model_path.name}: {clause}.") not in self.warnings:
            self.warnings.append(warning)

    def read_reference(self, reference: str) -> bytes:
        """Return the content of `reference`: a data URI, or a file in this directory or below it.

        For a reference to anywhere else, such as its author's disk, look for its file name here.
        """
        if reference.startswith("data:"):
            return base64.b64decode(reference.partition(",")[2])
        name = reference.strip().replace("\\", "/")
        for candidate in (name, unquote(name), unquote(name).rpartition("/")[2]):
            # Checked before links are resolved too, since resolving a UNC path contacts its server.
            path = Path(os.path.normpath(self._root / candidate))
            with suppress(OSError):
                if (
                    path.is_relative_to(self._root)
                    and path.resolve().is_relative_to(self._root)
                    and path.is_file()
                ):
                    return read_bytes(str(path), MAX_FILE_BYTES)
        raise ParseError(f"it refers to {name!r:.150}, which is not in its directory; copy the file there")

    def read_optional_reference(self, reference: str) -> bytes | None:
        """Return the content of `reference`, or add a warning and return None if it cannot be read."""
        try:
            return self.read_reference(reference)
        except ParseError as error:
            self.add_warning(f"some colours are missing, because {error}")
            return None

    def decode_texture(self, content: bytes | None, name: str) -> NDArray[np.uint8] | None:
        """Return the image file `content` as RGBA, or None. Add a warning if texture `name` is damaged."""
        if content is None:
            return None
        try:
            with PIL.Image.open(io.BytesIO(content), formats=_TEXTURE_FORMATS) as image:
                bands = image.convert("RGBA").split()
        except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
            self.add_warning(f"some colours are missing, because its texture {name!r:.150} cannot be decoded")
            return None
        # Each band is reduced separately, because Pillow would make the transparent texels black.
        factors = [-(-side // _MAX_TEXTURE_SIDE_PX) for side in bands[0].size]
        return np.dstack([np.asarray(band.reduce((factors[0], factors[1]))) for band in bands])

    def read_texture(self, reference: str) -> NDArray[np.uint8] | None:
        return self.decode_texture(self.read_optional_reference(reference), reference)
