"""Adapting the starter to one camera, from its unlabelled footage."""
