"""Following one box through the frames of a clip, without a detector."""
