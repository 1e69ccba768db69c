"""The project's SQLite database. Every SQL statement of the studio is in this package."""
