"""The detection process of `start_object_locator`."""

from pathlib import Path

from studio.inference.box_refinement import locate_object
from studio.inference.loading import load_detector
from studio.processes import ParentConnection


def serve_requests(parent: ParentConnection, model_path: Path, digest: str, min_confidence: float) -> None:
    """Answer each (image, corners) request from `parent` with a list of its one `locate_object` result."""
    network = load_detector(model_path, digest, parent.warn)[0].main_network
    while True:
        bgr_image, corners = parent.receive()
        parent.send([locate_object(network, bgr_image, corners, min_confidence)])
