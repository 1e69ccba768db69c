"""Sending events to the project in the background."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from studio.dataset.database.project import Project
from studio.jobs import Job
from studio.ui.tasks import TaskBar
from studio.workflows.monitoring.events import Event
from studio.workflows.monitoring.feedback import (
    MAX_FRAME_COUNTS,
    Submission,
    Verdict,
    retract_submission,
    store_false_alarm,
    store_track_for_review,
)
from studio.workflows.monitoring.monitor import Monitor

_STATUS_TEXTS: dict[Verdict, str] = {"false alarm": "Sent as a false alarm", "review": "Sent for review"}


@dataclass
class _EventState:
    submission: Submission | None = None
    pending_count: int = 0


class EventSender(QObject):
    """Runs one request at a time, in order, so that keys can be pressed faster than images are stored."""

    changed = Signal()

    def __init__(self, parent: QObject, tasks: TaskBar) -> None:
        super().__init__(parent)
        self._tasks = tasks
        self._states: dict[int, _EventState] = {}
        self._requests: deque[tuple[_EventState, Callable[[Project, Job], str]]] = deque()

    def clear(self) -> None:
        """Forget which events were sent, because the ids start again. Pending requests still run."""
        self._states = {}

    def describe_status(self, event: Event) -> str:
        state = self._states.get(event.id, _EventState())
        if state.pending_count:
            return "Saving…"
        return _STATUS_TEXTS[state.submission.verdict] if state.submission else ""

    def can_undo(self, event: Event) -> bool:
        state = self._states.get(event.id, _EventState())
        return bool(state.pending_count or (state.submission and state.submission.image_ids))

    def send_event(self, monitor: Monitor, event: Event, verdict: Verdict, model_name: str) -> None:
        """Store `event` with `verdict`. This retracts an earlier submission with the other verdict."""
        state = self._states.setdefault(event.id, _EventState())
        frames = monitor.read_event_frames(event, MAX_FRAME_COUNTS[verdict])

        def store_event(project: Project, job: Job) -> str:
            if state.submission and state.submission.verdict == verdict:
                return f"Event {event.id} is already in {state.submission.source_name}."
            _retract_event(state, project, job)
            job.report_progress(f"Storing event {event.id}")
            if verdict == "false alarm":
                state.submission = store_false_alarm(project, monitor.name, event, frames, job)
            else:
                state.submission = store_track_for_review(
                    project, monitor.name, event, frames, model_name, job
                )
            return state.submission.summary

        self._enqueue_request(state, store_event)

    def undo_sending(self, event: Event) -> None:
        state = self._states[event.id]
        self._enqueue_request(state, partial(_retract_event, state))

    def _enqueue_request(self, state: _EventState, function: Callable[[Project, Job], str]) -> None:
        state.pending_count += 1
        self._requests.append((state, function))
        if len(self._requests) == 1:
            self._start_request()
        self.changed.emit()

    def _start_request(self) -> None:
        self._tasks.start(self._requests[0][1], self._tasks.message_posted.emit, self._handle_request_end)

    def _handle_request_end(self) -> None:
        self._requests.popleft()[0].pending_count -= 1
        if self._requests:
            self._start_request()
        self.changed.emit()


def _retract_event(state: _EventState, project: Project, job: Job) -> str:
    """Retract the submission of `state`, if any, and return a message for the status bar."""
    if not (submission := state.submission):
        return ""
    job.report_progress("Rejecting images")
    retract_submission(project, submission)
    state.submission = None
    return f"Images rejected in {submission.source_name}: {len(submission.image_ids):,}."
