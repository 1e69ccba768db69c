"""A MediaMTX RTSP server on the loopback address, and a publisher that loops a video file to it."""

import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import av

PROGRAM = "mediamtx"
USER_NAME, PASSWORD = "viewer", "s3cret-Passw0rd"
_DISABLED_SERVICES = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")


class RtspServer:
    """A server whose path `camera` anyone may publish to, and only `USER_NAME` may read."""

    def __init__(self, directory: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.public_url = f"rtsp://127.0.0.1:{self._port}/camera"
        self.url = self.public_url.replace("//", f"//{USER_NAME}:{PASSWORD}@")
        config = dict.fromkeys(_DISABLED_SERVICES, False) | {
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USER_NAME, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"camera": {}},
        }
        self._config_path = directory / "mediamtx.yml"
        self._config_path.write_text(json.dumps(config))

    def __enter__(self) -> "RtspServer":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        command = [PROGRAM, str(self._config_path)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=self._config_path.parent)
        while self.process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        raise subprocess.CalledProcessError(self.process.returncode, command)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class LoopPublisher:
    """Publishes `video_path` to `url` in real time without re-encoding, and reconnects after any failure.

    While `is_paused` is true, it stays disconnected.
    """

    def __init__(self, video_path: Path, url: str) -> None:
        self._video_path, self._url, self.is_paused = video_path, url, False
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._publish_forever, daemon=True)

    def __enter__(self) -> "LoopPublisher":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()

    def _publish_forever(self) -> None:
        while not self._stop_event.wait(0.1):
            if not self.is_paused:
                with suppress(av.FFmpegError):
                    self._publish()

    def _publish(self) -> None:
        options = {"rtsp_transport": "tcp"}
        with (
            av.open(self._video_path) as source,
            av.open(self._url, "w", "rtsp", container_options=options) as output,
        ):
            template, start_time = source.streams.video[0], time.monotonic()
            stream = output.add_stream_from_template(template)
            for offset in itertools.count(0, template.duration):
                source.seek(0)
                for packet in filter(lambda packet: packet.size, source.demux(template)):
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    delay_s = start_time + float(packet.dts * template.time_base) - time.monotonic()
                    if self._stop_event.wait(delay_s) or self.is_paused:
                        return
                    packet.stream = stream
                    output.mux(packet)
