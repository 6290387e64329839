"""Storing judgements, reading them, and taking them back."""
