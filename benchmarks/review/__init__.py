"""Review latency and label issue ranking."""
