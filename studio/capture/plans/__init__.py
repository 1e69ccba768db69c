"""Capture plans, and the sampling of scenarios from them."""
