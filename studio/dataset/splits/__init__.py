"""Assigning images to the train, val and test splits without leakage between them."""
