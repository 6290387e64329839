"""The tables, and the SQLite database that holds them by default."""
