"""The manual and the first-launch guide."""
