"""The fake AirSim server's transport: msgpack-rpc on loopback, with rpclib's error strings."""

import socket
import threading
import time
from contextlib import suppress

import msgpack

from tests.standin.simulation import (
    LevelLoaded,
    SimulatedCrash,
    SimulatedDisconnect,
    SimulatedHang,
    Simulation,
)
from tests.standin.stock_level import LEVEL_NAME, StockSimulation
from tests.standin.wire import convert_maps_to_arrays, decode_argument


class FakeAirSimServer:
    """A fake AirSim RPC server that starts listening on 127.0.0.1 when it is constructed.

    `calls` records the name and arguments of each call that has a valid signature. `level` is the one that
    runs after each start.
    """

    def __init__(self, dialect, settings_text, port=0, level="Plain", **faults):
        self.dialect, self.settings_text, self.port, self.faults = dialect, settings_text, port, faults
        self.seconds_per_pixel = 0
        self.calls, self.loaded_levels, self.crash_count = [], [], 0
        self.engine_lock = threading.Lock()
        self._sockets = []
        self._default_level = level
        self.start()

    def start(self, level=None):
        level = level or self._default_level
        simulation_class = StockSimulation if level == LEVEL_NAME else Simulation
        self.simulation = simulation_class(self.dialect, self.settings_text, self.faults, level)
        self.loaded_levels.append(level)
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port, self._sockets = listener.getsockname()[1], [listener]
        threading.Thread(target=self._accept_connections, args=(listener,), daemon=True).start()

    def kill(self):
        sockets, self._sockets = self._sockets, []
        for open_socket in sockets:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()

    def _accept_connections(self, listener):
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(connection)
                threading.Thread(target=self._serve_connection, args=(connection,), daemon=True).start()

    def _serve_connection(self, connection):
        unpacker = msgpack.Unpacker()
        packer = msgpack.Packer(autoreset=False, use_single_float=True)
        with suppress(OSError, SimulatedDisconnect), connection:
            while data := connection.recv(65536):
                unpacker.feed(data)
                for _, request_id, name, arguments in unpacker:
                    try:
                        packer.pack([1, request_id, *self._dispatch_call(name, arguments)])
                        connection.sendall(packer.getbuffer())
                        packer.reset()
                    except SimulatedHang:
                        continue
                    except SimulatedCrash:
                        self.crash_count += 1
                        self.kill()
                    except LevelLoaded as loaded:
                        connection.sendall(msgpack.packb([1, request_id, None, True]))
                        self.kill()
                        time.sleep(0.8)
                        self.start(str(loaded))

    def _dispatch_call(self, name, arguments):
        """Call the RPC method `name` with `arguments`, and return the reply's `(error, result)` pair."""
        simulation, uses_arrays, argument_count = self.simulation, self.dialect == "colosseum", len(arguments)
        if (parameter_types := simulation.get_signature(name)) is None:
            return (
                f"rpclib: server could not find function '{name}' with argument count {argument_count}.",
                None,
            )
        if len(parameter_types) != argument_count:  # rpclib swaps the two counts
            return (
                (
                    f"rpclib: client error C0002: Function '{name}' was called with an invalid number of "
                    f"arguments. Expected: {argument_count}, got: {len(parameter_types)}"
                ),
                None,
            )
        try:
            values = [
                decode_argument(type_name, value, uses_arrays)
                for type_name, value in zip(parameter_types, arguments, strict=True)
            ]
            self.calls.append((name, values))
            with self.engine_lock:
                start_time = time.monotonic()
                result = getattr(simulation, name)(*values)
                if name == "simGetImages":
                    pixel_count = sum(image["width"] * image["height"] for image in result)
                    time.sleep(max(0, start_time + pixel_count * self.seconds_per_pixel - time.monotonic()))
        except (SimulatedCrash, SimulatedDisconnect, SimulatedHang, LevelLoaded):
            raise
        except Exception as error:
            return (
                f"rpclib: function '{name}' (called with {argument_count} arg(s)) threw an exception. "
                f"The exception contained this information: {error}."
            ), None
        return None, convert_maps_to_arrays(result) if uses_arrays else result
