"""Writing the events of a video source as a CSV file."""

import csv
import io
from pathlib import Path

from studio.dataset.files import write_atomic
from studio.workflows.monitoring.monitor import Monitor


def write_event_table(monitor: Monitor, path: Path) -> int:
    """Write one row for each event of `monitor` to `path`, and return the number of events."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(["source", "track", "class", "confidence", "start", "start_s", "end_s"])
    for event in (events := monitor.event_log.list_events()):
        start = monitor.format_timestamp(event.start_s)
        times_s = f"{event.start_s:.3f}", f"{event.end_s:.3f}"
        writer.writerow(
            [monitor.name, event.id, event.class_name, f"{event.confidence:.3f}", start, *times_s]
        )
    write_atomic(path, buffer.getvalue().encode(errors="replace"))
    return len(events)
