"""The number of data loader processes that feed one GPU."""

import multiprocessing
import shutil
from pathlib import Path

import psutil

from studio.processes import count_usable_cores
from studio.train.data.shuffle_buffer import MAX_BUFFER_BYTES, MAX_POOL_BYTES

MAX_WORKER_COUNT = 16
# Ultralytics prefetches four batches per worker. Validation has half as many workers, with two batches each.
BATCHES_PER_WORKER = 5
PROCESS_BYTES = {"fork": 100e6, "spawn": 700e6, "forkserver": 700e6}  # unless forked, a worker imports torch
SHARED_MEMORY_DIRECTORY = Path("/dev/shm")  # only 64 MB in a default Docker container


def choose_worker_count(batch_bytes: int, gpu_count: int) -> int:
    """Return the worker count for each of `gpu_count` GPUs whose batches have `batch_bytes`.

    They leave one core per GPU and half of the available memory. With 0, the trainer loads the batches.
    """
    queue_bytes = BATCHES_PER_WORKER * batch_bytes
    process_bytes = 1.5 * PROCESS_BYTES[multiprocessing.get_start_method()]
    # A queued batch can be in shared and in pinned memory at once.
    worker_bytes = process_bytes + MAX_POOL_BYTES + MAX_BUFFER_BYTES + 2 * queue_bytes
    limits = [count_usable_cores() - gpu_count, psutil.virtual_memory().available / 2 / worker_bytes]
    if SHARED_MEMORY_DIRECTORY.is_dir():
        limits.append(shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free / (queue_bytes + 2 * batch_bytes))
    return min(max(int(min(limits) / gpu_count), 0), MAX_WORKER_COUNT)
