"""Making a backend equal to the table of scores. docs/architecture.md has the rules."""
