"""The storage port, and SQLite. Neither knows a rule of the workspace or the mirror."""
