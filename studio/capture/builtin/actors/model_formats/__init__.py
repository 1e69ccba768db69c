"""Readers of 3D model files. Each returns a list of `Surface`."""
