"""The dialogs of the Review tab."""
