"""Procedural textures, common to all sites."""
