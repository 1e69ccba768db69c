"""Capture throughput and cost."""
