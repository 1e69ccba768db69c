"""Data integrity after crashes, interruptions and random input."""
