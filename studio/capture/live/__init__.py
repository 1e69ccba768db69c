"""Interactive capture: the live session, its preview and its recordings."""
