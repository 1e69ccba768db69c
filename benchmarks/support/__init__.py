"""Shared code. A module named `*_driver` operates the window in a child process of a benchmark."""
