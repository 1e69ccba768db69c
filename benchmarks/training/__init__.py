"""Accuracy that a training configuration reaches."""
