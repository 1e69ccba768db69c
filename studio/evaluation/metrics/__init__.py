"""Metrics from labels and detections. Nothing in this package reads the database or runs a model."""
