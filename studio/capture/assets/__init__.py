"""Simulator capabilities, and the asset catalogue of the built-in simulator."""
