"""The interface between the detector and the library that runs its networks."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray


class Network(Protocol):
    @property
    def stride(self) -> int:
        """The number that an input's width and height must be multiples of."""

    def predict(self, images: ImageArray) -> NDArray[np.float32]:
        """Return the raw output, of shape (n, 4 + classes, anchors), for RGB `images` (n, height, width, 3).

        The values of each anchor are the box's centre and size, followed by the class scores.
        """
