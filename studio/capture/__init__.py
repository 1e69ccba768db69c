"""Synthetic image capture, from a plan or a live session to labelled images."""
