"""Data files that ship with the studio."""
