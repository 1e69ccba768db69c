"""Communication between a trainer and its supervisor.

It uses files, because torch starts the trainers of a multi-GPU run, and they share no pipe with the studio.
"""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from studio.dataset.database.runs import TrainingCurve
from studio.train.spec import TrainingSpec


@dataclass(frozen=True)
class TrainingStarted:
    """The event that the trainer emits when training starts.

    `settings` are the run settings that the trainer determined, such as the device and crop size.
    """

    settings: dict[str, Any]
    first_epoch: int


@dataclass(frozen=True)
class BatchFinished:
    progress_fraction: float
    epoch: int


@dataclass(frozen=True)
class Heartbeat:
    """The event that the trainer emits during validation, so that it is not treated as hung."""


@dataclass(frozen=True)
class WeightsSaved:
    """The event that the trainer emits after it saves the weights.

    `curve_points` is empty after an interrupted epoch. `settings` has the elapsed time and step count.
    """

    curve_points: TrainingCurve
    settings: dict[str, Any]
    is_complete: bool


TrainerEvent = TrainingStarted | BatchFinished | Heartbeat | WeightsSaved
_EVENT_TYPES = {event_type.__name__: event_type for event_type in get_args(TrainerEvent)}


class TrainerChannel:
    def __init__(self, directory: Path) -> None:
        self._spec_path = directory / "spec.pickle"
        self._events_path = directory / "events.jsonl"
        self._running_flag_path = directory / "running"
        self._read_offset = 0

    def create_files(self) -> None:
        self._events_path.touch()
        self._running_flag_path.touch()

    def write_spec(self, spec: TrainingSpec) -> None:
        """Store `spec` for the workers of a multi-GPU run, which must all use the same samples."""
        with self._spec_path.open("wb") as stream:
            pickle.dump(spec, stream)

    def read_spec(self) -> TrainingSpec:
        return pickle.loads(self._spec_path.read_bytes())

    def request_stop(self) -> None:
        self._running_flag_path.unlink(missing_ok=True)

    @property
    def is_stop_requested(self) -> bool:
        """Whether `request_stop` was called, or the supervisor has deleted the channel's directory."""
        return not self._running_flag_path.exists()

    def emit_event(self, event: TrainerEvent) -> None:
        with self._events_path.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps([type(event).__name__, vars(event)]) + "\n")

    def read_events(self) -> list[TrainerEvent]:
        """Return the events that were emitted since the previous call."""
        with self._events_path.open("rb") as stream:
            stream.seek(self._read_offset)
            complete_lines = [line for line in stream if line.endswith(b"\n")]
        self._read_offset += sum(map(len, complete_lines))
        return [_EVENT_TYPES[name](**values) for name, values in map(json.loads, complete_lines)]
