"""Hand-overs: copying images to a remote annotator, and merging their edits back."""
