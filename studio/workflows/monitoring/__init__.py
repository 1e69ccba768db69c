"""The logic of the Detect tab: tracking in a video or a stream, and sending events to the project."""
