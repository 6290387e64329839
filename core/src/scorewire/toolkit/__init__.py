"""What plugin authors use: HTTP, options, threads, and finding refused scores."""
