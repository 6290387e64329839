"""Values, and the pure mapping from Pydantic types to scores."""
