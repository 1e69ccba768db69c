"""Campaigns on a Ray cluster. Only `driver` imports Ray, in a child process."""
