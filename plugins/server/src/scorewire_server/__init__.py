"""Feedback over HTTP: an ASGI app, and the tokens that let a person use it."""

from scorewire_server.app import create_app
from scorewire_server.tokens import token

__all__ = ["create_app", "token"]
