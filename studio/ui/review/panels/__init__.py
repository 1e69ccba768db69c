"""The controls and lists around the canvas."""
