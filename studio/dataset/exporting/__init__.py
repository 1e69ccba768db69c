"""Writing datasets that other tools read."""
