"""The Tighten command, which runs the starter model in the background."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from studio.dataset.database.project import Project
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Box, Corners
from studio.jobs import Job
from studio.review.box_fitting import compute_tight_corners
from studio.review.session import StatusMessage
from studio.ui.messages import show_error
from studio.ui.review.context import ReviewContext
from studio.ui.review.model_requests import ModelRequestQueue, RequestHandler
from studio.ui.review.views.image_cache import Placeholder


@contextmanager
def _start_handler(_: Project, job: Job) -> Iterator[RequestHandler]:
    from studio.inference.box_refinement import start_object_locator
    from studio.models.registry import get_starter_model

    def compute_corners(request: tuple[ImageArray, Box]) -> tuple[Box, Corners | None]:
        pixels, box = request
        return box, compute_tight_corners(pixels, box, locate_object(pixels, box.corners))

    with start_object_locator(get_starter_model(), job) as locate_object:
        yield compute_corners


class BoxTightener:
    def __init__(self, context: ReviewContext) -> None:
        self._context = context
        self._requests = ModelRequestQueue(context.widget, context.project.directory, _start_handler)
        self._requests.result_ready.connect(
            context.make_slot(lambda result: context.box_commands.apply_tight_corners(*result))
        )
        self._requests.failed.connect(partial(show_error, context.widget))

    def tighten_selected_box(self) -> StatusMessage:
        decoded_image = self._context.get_current_image()
        if isinstance(decoded_image, Placeholder):
            return decoded_image.message
        self._context.project.require_writable()
        self._requests.submit((decoded_image.pixels, self._context.session.require_box()))
        return "Tightening…"
