"""Accuracy and speed of the tracking pipeline."""
