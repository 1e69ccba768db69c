"""Parsing a video source, and naming it without its credentials."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from studio.errors import StudioError

URL_SCHEMES = ("rtsp", "rtsps", "http", "https")
ENVIRONMENT_PREFIX = "env:"
MAX_CAMERA_NUMBER = 99  # OpenCV reads a larger number as a backend plus an index
REDACTED = "***"
# These parameters tell a recorder's cameras apart. Any other value may be a password or a token.
_PUBLIC_PARAMETERS = frozenset(
    "action cam camera ch channel chn fps profile resolution src stream subtype videocodec".split()  # noqa: SIM905
)
_URL_PATTERN = re.compile(r"([a-z][a-z\d+.-]+://)([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_AUTHORITY_PATTERN = re.compile(r"(?:.*@)?(?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?", re.DOTALL)
_PARAMETER_PATTERN = re.compile(r"(\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class VideoSource:
    """A video file, a network stream or a camera.

    `name` is safe to show and to store. `location` is an absolute path, a URL with its credentials, or a
    camera number.
    """

    kind: Literal["file", "stream", "camera"]
    name: str
    location: str = field(repr=False)

    @property
    def is_live(self) -> bool:
        return self.kind != "file"

    @classmethod
    def from_path(cls, path: Path | str) -> "VideoSource":
        return cls("file", str(path), str(Path(path).resolve()))


def parse_source(source: str | Path | int) -> VideoSource:
    """Parse a path, a URL, a camera number or `env:VARIABLE`, or raise `StudioError`."""
    text = str(source)
    if not isinstance(source, int) and os.path.isfile(text):  # noqa: PTH113 (pathlib raises on a long URL)
        return VideoSource.from_path(text)
    text = text.strip()
    if text.startswith(ENVIRONMENT_PREFIX):
        variable = text.removeprefix(ENVIRONMENT_PREFIX)
        if not (value := os.environ.get(variable)) or value.strip().startswith(ENVIRONMENT_PREFIX):
            raise StudioError(f"The environment variable {variable} does not hold a source. Set it to a URL.")
        return parse_source(value)
    if match := re.fullmatch(r"(?:/dev/video)?([0-9]{1,9})", text):
        if (number := int(match[1])) > MAX_CAMERA_NUMBER:
            raise StudioError(f"A camera number must be from 0 to {MAX_CAMERA_NUMBER}, not {number}.")
        return VideoSource("camera", text, str(number))
    if is_url(text):
        return _parse_url(text)
    state = "is not a regular file" if os.path.exists(text) else "does not exist"  # noqa: PTH110
    raise StudioError(
        f"{redact_url(text) or 'The source'} {state}. "
        "Give a video file, an rtsp:// or http:// URL, or a camera number."
    )


def is_url(text: str) -> bool:
    return bool(_URL_PATTERN.match(text))


def _parse_url(url: str) -> VideoSource:
    scheme, _, remainder = url.partition("://")
    if scheme.lower() not in URL_SCHEMES:
        raise StudioError(f"{scheme}:// streams are not supported. Give an RTSP or HTTP URL.")
    try:
        is_valid = _split_url(url) is not None and urlsplit(url).port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise StudioError(
            f"The URL {redact_url(url)} is not valid. Write {scheme}://USER:PASSWORD@HOST:PORT/PATH, "
            "and percent-encode any @ / ? # [ ] in the password or path, as in %2F for /."
        )
    return VideoSource("stream", redact_url(url), f"{scheme.lower()}://{remainder}")


def _split_url(url: str) -> tuple[str, str, str] | None:
    """Return the scheme, host and remainder of `url`, or None if the end of its password is ambiguous."""
    if not (match := _URL_PATTERN.match(url)) or not _AUTHORITY_PATTERN.fullmatch(match[2]):
        return None
    if ":" in match[2] and "@" in match[3].partition("=")[0]:
        return None
    return match[1], match[2].rpartition("@")[2], match[3]


def redact_url(url: str) -> str:
    """Return `url` without its user name and password, and with its parameters' values replaced.

    `url` may be malformed, or may lack a scheme.
    """
    if parts := _split_url(url):
        scheme, host, remainder = parts
    else:
        scheme, host = match[1] if (match := _URL_PATTERN.match(url)) else "", ""
        remainder = url.removeprefix(scheme)
        if re.search(":.*@", remainder, re.DOTALL) or (scheme and ":" in remainder):
            return scheme + REDACTED
    path, separator, query = remainder.partition("?")
    # Some cameras take their parameters in the path.
    return scheme + host + _redact_parameters(path) + separator + _redact_parameters(query, is_query=True)


def _redact_parameters(text: str, is_query: bool = False) -> str:
    parameters = []
    for index, parameter in enumerate(text.split("&")):
        if match := _PARAMETER_PATTERN.search(parameter):
            is_public = match[1].lower() in _PUBLIC_PARAMETERS and re.fullmatch(r"[\w.-]*", match[2])
            parameter = parameter if is_public else parameter[: match.start(2)] + REDACTED
        elif parameter and (is_query or index):
            parameter = REDACTED
        parameters.append(parameter)
    return "&".join(parameters)
