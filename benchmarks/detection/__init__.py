"""Detector accuracy on real images and in bad weather."""
