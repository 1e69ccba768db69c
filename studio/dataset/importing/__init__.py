"""Importing datasets in two stages: a read-only scan, then batched writes to the project."""
