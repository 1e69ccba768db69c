"""The stream of training crops: several per decoded image, mixed by a shuffle buffer."""

from collections import deque
from collections.abc import Callable

from studio.train.data.pipeline import AugmentationPipeline, SourceImage
from studio.train.data.random_values import sample_integer
from studio.train.data.samples import LabelledImage

CROPS_PER_ITEM = 4
MAX_REUSE = 16  # dataset items per decoded image
MAX_POOL_IMAGES, MAX_POOL_BYTES = 12, 2**26
BUFFERED_CROPS_PER_REUSE, MAX_BUFFER_BYTES = 160, 2**27


class CropShuffleBuffer:
    """Produces crops of `side` pixels, `CROPS_PER_ITEM` times the reuse factor for each decoded image.

    Decoding a full-HD image costs as much as ten crops. The reuse factor rises from 1 to `max_reuse` over the
    first `ramp_image_count` images, so that a short run still sees most of the dataset. Crops come from a
    pool of recently decoded images, and the buffer grows with the reuse factor, so batches stay varied.
    """

    def __init__(self, side: int, max_reuse: int, ramp_image_count: int) -> None:
        self._side, self._max_reuse, self._ramp_image_count = side, max_reuse, ramp_image_count
        self._pool: deque[SourceImage] = deque(maxlen=MAX_POOL_IMAGES)
        self._crops: list[LabelledImage] = []
        self._decoded_count = 0

    def take_crops(
        self, pipeline: AugmentationPipeline, read_source: Callable[[], SourceImage]
    ) -> list[LabelledImage]:
        """Remove and return `CROPS_PER_ITEM` random crops. `read_source` is called at most once."""
        ramp_fraction = min(self._decoded_count / self._ramp_image_count, 1)
        reuse = round(1 + (self._max_reuse - 1) * ramp_fraction**3)
        capacity = min(BUFFERED_CROPS_PER_REUSE * (reuse - 1), MAX_BUFFER_BYTES // (3 * self._side**2))
        crops = self._crops
        if len(crops) < capacity + CROPS_PER_ITEM:
            self._add_crops(pipeline, read_source(), reuse)
        return [crops.pop(sample_integer(pipeline.rng, 0, len(crops) - 1)) for _ in range(CROPS_PER_ITEM)]

    def _add_crops(self, pipeline: AugmentationPipeline, source: SourceImage, reuse: int) -> None:
        self._decoded_count += 1
        self._pool.append(source)
        while len(self._pool) > 1 and sum(item.labelled.image.nbytes for item in self._pool) > MAX_POOL_BYTES:
            self._pool.popleft()
        source_lists = [[source], *[list(self._pool)] * (CROPS_PER_ITEM - 1)] * reuse
        self._crops += [pipeline.sample_crop(sources, self._side) for sources in source_lists]
