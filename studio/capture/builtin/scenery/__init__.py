"""Procedural environments and their props."""
