"""Import, export and commands on large projects."""
