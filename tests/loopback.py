"""A real Ray cluster on this machine's loopback address, with its usage reporting off."""

import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil


class LoopbackCluster:
    """A Ray cluster in which every node, including the head, has one CPU."""

    def __init__(self, **head_options):
        from ray.cluster_utils import Cluster

        health_check_config = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
        self._cluster = Cluster(shutdown_at_exit=False)
        self.add_node(
            include_dashboard=False, no_monitor=True, _system_config=health_check_config, **head_options
        )
        self.address = self._cluster.address

    def add_node(self, **options):
        return self._cluster.add_node(num_cpus=1, object_store_memory=100_000_000, **options)

    def list_processes(self, node):
        processes = [
            psutil.Process(process_info.process.pid)
            for process_infos in node.all_processes.values()
            for process_info in process_infos
        ]
        return processes + [child for process in processes for child in process.children(recursive=True)]

    def kill_node(self, node):
        """Kill all processes of `node` without a graceful shutdown."""
        for process in self.list_processes(node):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._cluster.remove_node(node, allow_graceful=False)

    def close(self):
        for node in [*self._cluster.worker_nodes, self._cluster.head_node]:
            self.kill_node(node)


@contextmanager
def start_loopback_cluster(**head_options):
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home_directory:
        # Without this file, the head queries cloud metadata addresses, even with usage reporting off.
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "HOME": home_directory,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),  # Mesa's shaders
            "RAY_TMPDIR": home_directory,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every part of Ray on the loopback address
        }
        with patch.dict(os.environ, environment):
            cluster = LoopbackCluster(**head_options)
            try:
                yield cluster
            finally:
                cluster.close()
