"""Parsers and writers for label formats, one module per format."""
