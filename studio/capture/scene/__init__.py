"""Simulator-independent data models that describe a scene."""
