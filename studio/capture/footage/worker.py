"""The entry points of the processes that composite actors over footage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from studio import __version__
from studio.capture.assets.catalogue import Catalogue
from studio.capture.footage.actor_sampling import ActorSampler, Placement, sample_placements
from studio.capture.footage.backgrounds import BackgroundImage, FrameWindow, read_view_pixels
from studio.capture.footage.compositor import FootageCompositor
from studio.capture.footage.decoding import read_segment_frames
from studio.capture.footage.probes import ProbeFrame, ProbeRequest
from studio.capture.footage.records import TargetConfig
from studio.capture.footage.schedule import SequenceSpec
from studio.capture.footage.tiles import get_tile_key, list_tiles
from studio.capture.rendering.worker import ImageBatch
from studio.capture.scene.layered_image import Rect
from studio.dataset.database.sources import NewImage
from studio.dataset.media.images import encode_jpeg
from studio.dataset.records import BIRD, DRONE, Box, Image
from studio.processes import ParentConnection

JPEG_QUALITY = 97  # a lower quality erases targets of 2 or 3 px
STILL_FRACTION = 0.2  # of the images; the others have a real frame as their background
FOOTAGE_SUBSET = "footage"
_PROBE_SPEED_RANGE = 1.5, 5  # in drone sizes per second
_MAX_PROBE_PATH_PX = 40
# A probe swerves from its line, as drones do. The amplitude is up to this many sizes and pixels.
_MAX_SWERVE_SIZES, _MAX_SWERVE_PX, _SWERVE_PERIOD_S = 1.6, 20, 2.2
_BATCH_SIZE = 8


def run_capture_worker(
    parent: ParentConnection,
    catalogue: Catalogue,
    specs: Sequence[SequenceSpec],
    config: TargetConfig,
    seed: int,
    layout: str,
) -> None:
    """Send the images of `specs` to `parent` as `ImageBatch` messages."""
    compositor, sampler = FootageCompositor(catalogue), ActorSampler(catalogue)
    metadata = {"software": __version__, "renderer": compositor.renderer}
    for spec in specs:
        images = _render_sequence(compositor, sampler, spec, config, seed)
        while batch := list(islice(images, _BATCH_SIZE)):
            parent.send(ImageBatch(spec.number, layout, metadata, batch))


def _render_sequence(
    compositor: FootageCompositor, sampler: ActorSampler, spec: SequenceSpec, config: TargetConfig, seed: int
) -> Iterator[NewImage]:
    view, window = spec.window.view, FrameWindow(spec.window, spec.segment)
    rng = np.random.default_rng([seed, spec.number])
    actors = sampler.sample_actors(rng, (config.drone_count, config.bird_count, config.distractor_count))
    compositor.load_scene(view, window.middle_frame, actors, int(rng.integers(2**32)))
    tiles = list_tiles(view)
    tile_order = rng.permutation(len(tiles)).tolist()
    for step in spec.steps:
        rng, tile_index = np.random.default_rng([seed, spec.number, step, 1]), tile_order[step % len(tiles)]
        tile = tiles[tile_index]
        background = (
            window.get_still(tile)
            if rng.random() < STILL_FRACTION
            else window.get_frame(int(rng.integers(len(window))), tile)
        )
        placements = sample_placements(actors, background, config, rng)
        pixels, boxes = compositor.composite_actors(
            background.pixels, tile, placements, config, [seed, spec.number, step, 2]
        )
        image = Image(
            width=tile.width,
            height=tile.height,
            camera=tile_index,
            step=step,
            subset=FOOTAGE_SUBSET,
            environment=view.path.stem,
            background_key=get_tile_key(view, tile_index),
        )
        # The images of a sequence are independent, so their boxes form no tracks.
        boxes = [replace(box, track=None) for box in boxes] + _create_ignored_boxes(background)
        yield NewImage(image, encode_jpeg(pixels, JPEG_QUALITY), boxes)


def _create_ignored_boxes(background: BackgroundImage) -> list[Box]:
    """Return a box of each class for each excluded region, since an ignored box applies to one class."""
    return [
        Box(class_id, *rect, origin="simulator", ignored=True, unsure=True)
        for rect in background.excluded
        for class_id in (DRONE, BIRD)
    ]


def run_probe_worker(
    parent: ParentConnection, catalogue: Catalogue, requests: Sequence[ProbeRequest]
) -> None:
    """Send the frames of `requests` to `parent`, waiting for a reply to each so that few are in memory."""
    compositor, sampler = FootageCompositor(catalogue), ActorSampler(catalogue)
    for index, request in enumerate(requests):
        for frame in _render_probe(compositor, sampler, request, index):
            parent.receive()
            parent.send(frame)


def _render_probe(
    compositor: FootageCompositor, sampler: ActorSampler, request: ProbeRequest, request_index: int
) -> Iterator[ProbeFrame]:
    segment, view, rng = request.segment, request.segment.view, np.random.default_rng(request.seed)
    duration_s = request.frame_count / view.frame_rate
    start_s = segment.start_s + rng.random() * max(segment.duration_s - duration_s - 0.1, 0)
    actors = [
        sampler.sample_actors(rng, (1, 0, 0))[0].replace(name=str(index), view_deg=None)
        for index in range(len(request.drones))
    ]
    placements = [
        Placement(actor, *drone, rng.uniform(0, 600), int(rng.integers(2**32)))
        for actor, drone in zip(actors, request.drones, strict=True)
    ]
    velocities = [
        min(drone.size_px * rng.uniform(*_PROBE_SPEED_RANGE), _MAX_PROBE_PATH_PX / duration_s)
        * np.exp(1j * (rng.normal(0, 0.4) + np.pi * rng.integers(2)))
        for drone in request.drones
    ]
    swerves = [
        1j
        * velocity
        / abs(velocity)
        * rng.uniform(-1, 1)
        * min(_MAX_SWERVE_SIZES * drone.size_px, _MAX_SWERVE_PX)
        for drone, velocity in zip(request.drones, velocities, strict=True)
    ]
    frames = islice(read_segment_frames(segment.replace(start_s=start_s)), request.frame_count)
    for frame_index, frame in enumerate(frames):
        background = read_view_pixels(view, frame.to_bgr())
        if frame_index == 0:
            compositor.load_scene(view, background, actors, request.seed)
        offset_s = (frame_index - (request.frame_count - 1) / 2) / view.frame_rate
        phase = 1 - np.cos(2 * np.pi * offset_s / _SWERVE_PERIOD_S)
        shifts = [
            offset_s * velocity + phase * swerve for velocity, swerve in zip(velocities, swerves, strict=True)
        ]
        moved_placements = [
            replace(
                placement,
                x=placement.x + shift.real,
                y=placement.y + shift.imag,
                time_s=placement.time_s + offset_s,
            )
            for placement, shift in zip(placements, shifts, strict=True)
        ]
        pixels, boxes = compositor.composite_actors(
            background,
            Rect(0, 0, view.width, view.height),
            moved_placements,
            TargetConfig(min_label_px=0, min_detectability=0),
            [request.seed, 1],
        )
        yield ProbeFrame(request_index, frame.time_s, pixels, boxes)
