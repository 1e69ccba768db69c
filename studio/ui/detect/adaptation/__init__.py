"""The pages of the Detect tab that adapt the starter to one camera."""
