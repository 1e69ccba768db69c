"""Responsiveness and memory of the window."""
