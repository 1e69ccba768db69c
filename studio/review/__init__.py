"""Checking and correcting labels: edits with undo, tracks, label issues, proposals and hand-overs."""
