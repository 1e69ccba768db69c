"""Widgets that draw images and boxes, and emit edit requests. They do not write to the database."""
