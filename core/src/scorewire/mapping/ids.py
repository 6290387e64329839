"""Score ids. They are stored in backends, so they must never change."""

import os
from hashlib import sha1

# evalr's namespace, so that people who move over replace their scores and do not double them.
_VERDICTS = bytes.fromhex("69722402b4995666bdb419e55976bd06")
_FEEDBACK = bytes.fromhex("5c0e31e5a7d24b0f9d6f3b8c41f7e2a9")
_VARIANT_DIGIT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))


def verdict_score_id(about: str, evaluator: str, version: str, name: str) -> str:
    return _uuid5(_VERDICTS, f"{about}|{evaluator}|{version}|{name}")


def feedback_score_id(identity: str, field: str, generation: int) -> str:
    """`identity` is a JSON array, so no text inside it can be mistaken for a separator."""
    return _uuid5(_FEEDBACK, f"{identity}|{field}|{generation}")


def later_score_id(first_id: str, field: str, generation: int) -> str:
    """The id that a verdict's or a recorded score has after it was removed this many times."""
    return feedback_score_id(f'["{first_id}"]', field, generation) if generation else first_id


def random_id() -> str:
    """`str(uuid.uuid4())`, in a third of the time."""
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{_VARIANT_DIGIT[h[16]]}{h[17:20]}-{h[20:32]}"


def _uuid5(namespace: bytes, name: str) -> str:
    """`str(uuid.uuid5(...))`, in a third of the time."""
    h = sha1(namespace + name.encode(), usedforsecurity=False).hexdigest()
    return f"{h[:8]}-{h[8:12]}-5{h[13:16]}-{_VARIANT_DIGIT[h[16]]}{h[17:20]}-{h[20:32]}"
