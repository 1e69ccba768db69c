"""Recording the start of a stream or a camera into a file."""

from contextlib import closing
from pathlib import Path

from studio.errors import JobStoppedError, ParseError, StudioError
from studio.inference.streams.clips import ClipRecorder
from studio.inference.streams.read_ahead import StopRequestedError
from studio.inference.streams.readers import SourceLostError, SourceReader
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job


def record_source(source: VideoSource, directory: Path, duration_s: float, job: Job) -> Path:
    """Copy up to `duration_s` of the video of `source` to a new file in `directory`, and return its path.

    If the source is lost after its first frame, `job` gets a warning and the recording is shorter.
    """
    recorder, path, time_s = ClipRecorder(directory, source), None, 0.0
    try:
        with closing(SourceReader(source, job.stop_event, recorder).read_frames()) as frames:
            for frame in frames:
                recorder.handle_frame(time_s := frame.time_s, frame.rotation)
                path = path or recorder.start_clip(0, 0)
                note = f"{source.name}: {time_s:.0f} of {duration_s:.0f} s"
                job.report_progress("Recording", time_s, duration_s, note)
                if time_s >= duration_s or recorder.warning:
                    break
    except StopRequestedError:
        raise JobStoppedError("Stopped.") from None
    except (SourceLostError, ParseError) as error:
        if not path:
            raise StudioError(f"{source.name} cannot be recorded: {error}.") from None
        job.warn(f"The recording of {source.name} has only {time_s:.0f} s: {error}.")
    finally:
        recorder.close_clip(0)
    if recorder.warning or not path:
        raise StudioError(recorder.warning or f"{source.name} cannot be recorded: it has no frames.")
    return path
