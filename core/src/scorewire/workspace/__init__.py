"""The durable, ordered log of feedback, and the storage beneath it."""
