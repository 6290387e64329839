"""The digests and hashes that the tables hold. They are stored, so they must never change."""

from collections.abc import Mapping
from hashlib import blake2b, sha256
from unicodedata import normalize

UNREADABLE = 0
"""The `name_hash` of an event that a migration found damaged, by which an erase finds it."""


def digest(content: bytes) -> bytes:
    return sha256(content).digest()[:16]


def key_of(score_id: str) -> bytes:
    return digest(score_id.encode())


def hash_of(text: str | None) -> int | None:
    """What a filter matches. It is the same for composed and decomposed accents."""
    if text is None:
        return None
    return int.from_bytes(
        blake2b(normalize("NFC", text).encode(), digest_size=8).digest(), signed=True
    )


def source_hash(key: str, value: str) -> str:
    return blake2b(normalize("NFC", f"{key}\0{value}").encode(), digest_size=8).hexdigest()


def source_hashes(source: Mapping[str, str]) -> str:
    return " ".join([source_hash(key, value) for key, value in source.items()])
