"""The host and port of a simulator's RPC server."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from studio.errors import StudioError

SCHEME = "airsim"
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 41451


@dataclass(frozen=True)
class Address:
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Parse `airsim://HOST:PORT`. Both HOST and PORT are optional."""
        try:
            parts = urlsplit(text.strip())
            if text.strip().lower() == SCHEME or (parts.scheme == SCHEME and parts.path in ("", "/")):
                return cls(parts.hostname or DEFAULT_HOST, DEFAULT_PORT if parts.port is None else parts.port)
        except ValueError:
            pass
        raise StudioError(f"'{text}' is not a simulator's address. Write it as {SCHEME}://{cls()}.")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"
