"""Campaign capture: scheduling, progress tracking and dispatch to workers."""
