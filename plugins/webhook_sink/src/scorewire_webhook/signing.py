"""Symmetric signatures, as the Standard Webhooks specification defines them."""

import hmac
from base64 import b64decode, b64encode

from scorewire import InvalidOption

_SHORTEST_KEY = 24
HOW_TO_MAKE_A_SECRET = "make one with: echo whsec_$(openssl rand -base64 32)"


def key_of(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise InvalidOption(
            f"the webhook's secret must be whsec_ and the base64 of {_SHORTEST_KEY} or more "
            f"random bytes; {HOW_TO_MAKE_A_SECRET}"
        )
    return key


def signed_headers(key: bytes, message_id: str, seconds: int, body: bytes) -> dict[str, str]:
    signature = hmac.digest(key, f"{message_id}.{seconds}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(seconds),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
