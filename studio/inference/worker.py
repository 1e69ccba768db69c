"""The detection process: it decodes requests on threads, and detects in batches."""

import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from studio.dataset.media.images import ImageArray, read_image
from studio.errors import describe_error
from studio.inference.client import DetectionResult, DetectorReady
from studio.inference.detector import Detector
from studio.inference.loading import load_detector
from studio.processes import ParentConnection, count_usable_cores

MAX_DECODER_THREADS = 8
MAX_GPU_BATCH_THREADS = 4  # resizing, cropping and suppression take longer than the networks on a GPU


def serve_requests(parent: ParentConnection, model_path: Path, digest: str, min_confidence: float) -> None:
    """Load the model in `model_path`, and serve detection requests from `parent`.

    Send `DetectorReady`, then one `DetectionResult` for each image array or path that is received.
    """
    detector, batch_size = load_detector(model_path, digest, parent.warn)
    parent.send(DetectorReady(list(detector.class_names.values())))
    thread_count = min(count_usable_cores(), MAX_GPU_BATCH_THREADS) if batch_size > 1 else 1
    decode_queue: queue.Queue[Future[ImageArray]] = queue.Queue(2 * batch_size)
    result_queue: queue.SimpleQueue[Future[list[DetectionResult]]] = queue.SimpleQueue()
    idle_threads = threading.Semaphore(thread_count)

    def submit_batches() -> None:
        with ThreadPoolExecutor(thread_count) as executor:
            while idle_threads.acquire():
                batch = [decode_queue.get()]
                batch += [decode_queue.get() for _ in range(min(decode_queue.qsize(), batch_size - 1))]
                result_queue.put(executor.submit(_detect_batch, detector, batch, min_confidence))

    threading.Thread(target=_decode_requests, args=(parent, decode_queue), daemon=True).start()
    threading.Thread(target=submit_batches, daemon=True).start()
    while True:
        results = result_queue.get().result()
        idle_threads.release()
        for result in results:
            parent.send(result)


def _detect_batch(
    detector: Detector, batch: list[Future[ImageArray]], min_confidence: float
) -> list[DetectionResult]:
    images = [future.result() for future in batch if not future.exception()]
    detections = iter(detector.detect(images, min_confidence))
    return [
        DetectionResult(error=describe_error(error) or str(error))
        if (error := future.exception())
        else DetectionResult(next(detections).to_records(detector.class_names))
        for future in batch
    ]


def _decode_requests(parent: ParentConnection, decoded: queue.Queue[Future[ImageArray]]) -> None:
    with ThreadPoolExecutor(min(count_usable_cores(), MAX_DECODER_THREADS)) as executor:
        while True:
            decoded.put(executor.submit(_decode_request, parent.receive()))


def _decode_request(request: ImageArray | Path) -> ImageArray:
    return read_image(request) if isinstance(request, Path) else request
