"""Following the log into a sink: retrying, setting aside and deleting."""
