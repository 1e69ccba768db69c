"""Campaigns on a real two-node Ray cluster, and on several AirSim instances."""

import socket

import pytest

from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.custom_assets import add_backdrop
from studio.dataset.check import check_project
from studio.errors import StudioError
from studio.jobs import Job
from tests.loopback import start_loopback_cluster
from tests.samples import make_airsim_choice, make_small_plan, read_labels_by_name, write_files


def test_a_cluster_that_loses_a_node_gives_the_labels_of_a_local_capture(
    project, captured, standin, tmp_path
):
    with start_loopback_cluster() as cluster:
        nodes_to_kill = [cluster.add_node()]

        def kill_node(progress):
            if nodes_to_kill and progress.done and progress.detail.worker_count == 2:
                cluster.kill_node(nodes_to_kill.pop())

        report = capture_campaign(project, make_small_plan(), 96, job=Job(kill_node), ray=cluster.address)
        assert not nodes_to_kill and "worker was lost" in report.summary
        assert read_labels_by_name(project) == read_labels_by_name(captured)

        # The catalogue directory is moved before the node starts, so the node must use its uploaded copy.
        add_backdrop(project, [write_files(tmp_path, {"yard.jpg": None}) / "yard.jpg"])
        asset_directory = project.directory / "catalogue"
        job = Job(
            lambda progress: (
                progress.detail and asset_directory.exists() and asset_directory.rename(tmp_path / "gone")
            )
        )
        capture_campaign(
            project, make_small_plan(environments=["yard"]), 6, 0, 1, job=job, ray=cluster.address
        )

        capture_campaign(
            project,
            make_small_plan(keep="all"),
            6,
            simulator=make_airsim_choice(standin()),
            ray=cluster.address,
        )
    assert len(project.images()) == 108 and check_project(project).ok


def test_an_address_without_a_cluster_is_rejected_and_creates_no_campaign(project):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        for cluster_address, message in (
            (address, f"No cluster answers at {address}"),
            ("local", "not a cluster's address"),
        ):
            with pytest.raises(StudioError, match=message):
                capture_campaign(project, make_small_plan(), 6, ray=cluster_address)
    assert not project.query_value("SELECT count(*) FROM sources")


def test_airsim_instances_share_a_campaign_and_fail_over(project, standin):
    healthy_server, failing_server = standin(), standin()

    def count_image_requests(server):
        return sum(call == "simGetImages" for call, _ in server.calls)

    def kill_server(progress):
        if progress.done and progress.detail.worker_count == 2 and count_image_requests(failing_server):
            failing_server.kill()

    instances = [
        make_airsim_choice(server, retry_timeout_s=0.5) for server in (healthy_server, failing_server)
    ]
    report = capture_campaign(
        project, make_small_plan(keep="all"), 120, simulator=instances, job=Job(kill_server)
    )
    assert report.images == len(project.images()) == 120
    assert f"127.0.0.1:{failing_server.port}" in report.summary and "others continued" in report.summary
