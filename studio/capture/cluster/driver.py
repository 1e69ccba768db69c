"""The child process that connects to Ray and manages one `WorkerProxy` actor per worker."""

import ipaddress
import pickle
import socket
import time
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RuntimeEnvSetupError
from ray.util import get_node_ip_address

from studio.capture.cluster.worker_pool import Connected, DriverConfig, StartWorker, WorkerMessage
from studio.capture.cluster.worker_proxy import WorkerProxy, compute_software_digest
from studio.errors import StudioError
from studio.processes import CLEANUP_TIMEOUT_S, ParentConnection, ProcessLostError

CONNECT_TIMEOUT_S = 10
POLL_INTERVAL_S = 0.02


def run_driver(parent: ParentConnection, config: DriverConfig) -> None:
    _connect(config)
    proxies = _ProxyGroup(config)
    parent.cleanup = proxies.close
    parent.send(Connected(int(ray.cluster_resources().get("CPU", 0))))
    while True:
        while parent.has_message():
            if isinstance(message := parent.receive(), StartWorker):
                proxies.start_worker(message.worker_index)
            else:
                proxies.send(message)
        if reply := proxies.receive_message():
            parent.send(reply)


def _connect(config: DriverConfig) -> None:
    address = config.address.strip()
    if address != "auto":
        _require_listener(address)
    try:
        environment = {"working_dir": str(config.asset_directory)} if config.asset_directory else None
        ray.init(address, runtime_env=environment, log_to_driver=False)
    except Exception as error:  # Ray reports versions, tokens and sizes with errors of many kinds
        raise StudioError(f"The cluster at {address} cannot be used: {_summarize_error(error)}") from error


def _require_listener(address: str) -> None:
    """Raise `StudioError` if `address` is malformed or refuses a TCP connection.

    Without this check, `ray.init` would retry for minutes.
    """
    try:
        parts = urlsplit(address if "://" in address else f"ray://{address}")
        if parts.scheme != "ray" or not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S).close()
    except ValueError:
        raise StudioError(
            f"'{address}' is not a cluster's address. Give HOST:PORT, ray://HOST:PORT or auto."
        ) from None
    except OSError as error:
        raise StudioError(
            f"No cluster answers at {address} ({error.strerror or error}). Start one with `ray start --head`."
        ) from error


def _summarize_error(error: Exception) -> str:
    return " ".join(str(error).split())[-400:]


class _ProxyGroup:
    def __init__(self, config: DriverConfig) -> None:
        self._config, self._actor_class = config, ray.remote(WorkerProxy)
        self._actors: dict[int, Any] = {}
        self._pending_messages: dict[Any, int] = {}  # object reference -> worker index, oldest first

    def start_worker(self, worker_index: int) -> None:
        simulator = self._config.simulators[worker_index % len(self._config.simulators)]
        self._actors[worker_index] = self._actor_class.options(
            num_cpus=0 if simulator.exclusive else 1,
            memory=0 if simulator.exclusive else int(self._config.worker_bytes),
            resources=_get_node_resources(simulator.host),
            scheduling_strategy="SPREAD",
            max_concurrency=3,  # one call each of receive, send and close
        ).remote(simulator, compute_software_digest())
        self._request_message(worker_index)

    def send(self, message: WorkerMessage) -> None:
        self._actors[message.worker_index].send.remote(message.payload)

    def receive_message(self) -> WorkerMessage | None:
        if not self._pending_messages:
            time.sleep(POLL_INTERVAL_S)
            return None
        # Fetch one message at a time, so that a slow writer applies backpressure to the nodes.
        ready_references, _ = ray.wait(
            list(self._pending_messages), timeout=POLL_INTERVAL_S, fetch_local=False
        )
        if not ready_references:
            return None
        worker_index = self._pending_messages.pop(ready_references[0])
        try:
            payload, is_last = ray.get(ready_references[0])
        except RayError as error:
            payload, is_last = pickle.dumps(_convert_ray_error(error)), True
        if not is_last:
            self._request_message(worker_index)
        return WorkerMessage(worker_index, payload)

    def close(self) -> None:
        """Disconnect from Ray, after waiting for external simulators to restore their state."""
        if any(simulator.is_external for simulator in self._config.simulators):
            close_calls = [actor.close.remote() for actor in list(self._actors.values())]
            ray.wait(close_calls, num_returns=len(close_calls), timeout=CLEANUP_TIMEOUT_S / 2)
        ray.shutdown()

    def _request_message(self, worker_index: int) -> None:
        self._pending_messages[self._actors[worker_index].receive.remote()] = worker_index


def _get_node_resources(host: str) -> dict[str, float]:
    """Return the Ray resource request that schedules an actor on the cluster node at `host`.

    Return an empty dict if `host` is not a node. Running beside the simulator keeps uncompressed images off
    the network.
    """
    if not host:
        return {}
    address = socket.gethostbyname(host)
    name = f"node:{get_node_ip_address() if ipaddress.ip_address(address).is_loopback else address}"
    return {name: 0.001} if name in ray.cluster_resources() else {}


def _convert_ray_error(error: RayError) -> StudioError:
    if getattr(error, "actor_init_failed", False) or isinstance(error, RuntimeEnvSetupError):
        return StudioError(
            f"A node cannot start a worker. Is SimD3 Studio installed there? {_summarize_error(error)}"
        )
    return ProcessLostError(
        f"The cluster keeps losing workers. Stored images are intact. {_summarize_error(error)}"
    )
