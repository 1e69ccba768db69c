"""Detection in video: motion proposals, crop classification, tracks and events."""
