"""Replay of a network's kernels from CUDA graphs.

On a small input, launching a network's kernels from Python takes longer than running them.
"""

from collections import Counter
from dataclasses import dataclass

import torch
from ultralytics.nn.tasks import DetectionModel

MAX_INPUT_PIXELS = 2**19
MAX_GRAPH_COUNT = 64
CALLS_BEFORE_CAPTURE = 2  # an input shape that is rarer than this is not worth a graph


@dataclass(frozen=True)
class _Graph:
    """`constants` are tensors that the graph reads, and that the network drops at another input shape."""

    graph: torch.cuda.CUDAGraph
    input: torch.Tensor
    output: torch.Tensor
    constants: tuple[torch.Tensor, ...]


class GraphRunner:
    """Runs `module`, which is on a CUDA device, with one graph for each frequent input shape.

    It is not thread-safe. The graphs share their memory, so an output is valid only until the next call.
    """

    def __init__(self, module: DetectionModel) -> None:
        self._module, self._pool = module, torch.cuda.graph_pool_handle()
        self._graphs: dict[torch.Size, _Graph] = {}
        self._call_counts: Counter[torch.Size] = Counter()
        self._can_capture = True

    def run(self, batch: torch.Tensor) -> torch.Tensor:
        with torch.cuda.device(batch.device):
            if batch.shape not in self._graphs and self._should_capture(batch):
                self._capture_graph(batch.clone())
            if not (entry := self._graphs.get(batch.shape)):
                return self._module(batch)[0]
            entry.input.copy_(batch)
            entry.graph.replay()
            return entry.output

    def _should_capture(self, batch: torch.Tensor) -> bool:
        if batch[:, 0].numel() > MAX_INPUT_PIXELS or len(self._graphs) >= MAX_GRAPH_COUNT:
            return False
        self._call_counts[batch.shape] += 1
        return self._can_capture and self._call_counts[batch.shape] > CALLS_BEFORE_CAPTURE

    def _capture_graph(self, batch: torch.Tensor) -> None:
        self._module(batch)  # makes the head cache the anchors of this shape
        if self._is_synchronizing(batch):
            self._can_capture = False
            return
        graph, head = torch.cuda.CUDAGraph(), self._module.model[-1]
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            output = self._module(batch)[0]
        self._graphs[batch.shape] = _Graph(graph, batch, output, (head.anchors, head.strides))

    def _is_synchronizing(self, batch: torch.Tensor) -> bool:
        """Return whether the network waits for the device, which a graph cannot record."""
        torch.cuda.set_sync_debug_mode("error")
        try:
            self._module(batch)
        except RuntimeError:
            return True
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return False
