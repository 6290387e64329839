"""Reading the environment variables that a backend's own client reads."""

import os


def first_variable(*names: str) -> str:
    """The value of the first of these that is set and not blank, stripped; otherwise ""."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
