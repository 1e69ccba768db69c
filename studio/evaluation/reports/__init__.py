"""Results as tables, charts and galleries, shared by the terminal, the window and HTML reports."""
