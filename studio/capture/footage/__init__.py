"""Analysis of a real camera's video, and capture of synthetic targets composited over it."""
