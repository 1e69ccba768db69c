"""Routing of actors around scenery, and in front of it."""
