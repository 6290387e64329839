"""Finding and selecting sinks, config stores and storages by name."""
