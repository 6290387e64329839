"""Minting and checking tokens: JWTs, signed with HS256, that bind a person to a target."""

import os
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

import jwt
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from scorewire import InvalidValue, Score
from scorewire_server.feedback_types import name_of
from scorewire_server.replies import Refusal, in_words, problems

Secret = str | bytes | Sequence[str | bytes]
Claims = dict[str, Any]

_SHORTEST_SECRET = 32
_MAKE_ONE = "make one with: export SCOREWIRE_SECRET=$(openssl rand -hex 32)"
_TEXT_CLAIMS = ("type", "sub", "trace_id", "span_id", "session_id", "key")
_CAMEL_CASE = {"traceId": "trace_id", "spanId": "span_id", "sessionId": "session_id"}
# What JavaScript and Python print for a missing user. Everyone would share such a name.
NOBODY = ("", "undefined", "null", "None")
# As seconds this is the year 5138, so a later expiry was meant as milliseconds.
_LATEST_EXPIRY = 10**11
# `iat` is not checked, because the minting host's clock may be a little ahead of ours.
_JWT_OPTIONS: Any = {"require": ["aud", "exp"], "verify_iat": False, "verify_sub": False}


class Grant(NamedTuple):
    """The one feedback that a token's bearer may give, read and withdraw."""

    type_name: str
    actor: str
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    key: str | None
    source: Mapping[str, str] | None = None

    @property
    def target(self) -> tuple[str | None, ...]:
        """What the feedback is about. A session counts only where there is no trace."""
        return self.trace_id, self.span_id, None if self.trace_id else self.session_id, self.key

    @property
    def identity(self) -> tuple[str | None, ...]:
        """Equal for grants of the same feedback."""
        return self.type_name, self.actor, *self.target

    def arguments(self) -> dict[str, Any]:
        """What names this feedback in `give`, `get` and `withdraw`."""
        return {
            "actor": self.actor,
            "trace_id": self.trace_id,
            "span_id": self.span_id,
            "session_id": self.session_id,
            "key": self.key,
        }

    def claims(self) -> Claims:
        claims = dict(zip((*_TEXT_CLAIMS, "source"), self, strict=True))
        return {name: value for name, value in claims.items() if value is not None}


def token(
    secret: Secret,
    feedback_type: type[BaseModel] | str,
    *,
    actor: str | UUID,
    trace_id: str | int | UUID | None = None,
    span_id: str | int | None = None,
    session_id: str | UUID | None = None,
    key: str | UUID | None = None,
    source: Mapping[str, str] | None = None,
    expires_in: float | timedelta = timedelta(days=1),
    workspace_id: str = "default",
) -> str:
    """A token with which one person can give, read and withdraw one feedback.

    The arguments are those of `give`, and the bearer can read them. `expires_in` is a
    `timedelta` or seconds. Of several secrets, the first signs.
    """
    grant = checked_grant(
        feedback_type if isinstance(feedback_type, str) else name_of(feedback_type),
        *(str(actor) if isinstance(actor, UUID) else actor, trace_id, span_id, session_id),
        *(str(key) if isinstance(key, UUID) else key, source),
    )
    return Tokens(secret, workspace_id).mint(grant.claims(), expires_in)


def checked_grant(
    type_name: Any, actor: Any, trace_id: Any, span_id: Any, session_id: Any, key: Any, source: Any
) -> Grant:
    if not isinstance(actor, str) or actor.strip() in NOBODY:
        raise InvalidValue("the actor (the claim sub) must be a string that names the person")
    if not (key is None or isinstance(key, str)):
        raise InvalidValue("key must be a string")
    try:
        # A Score reads ids as `give` does: hex in lower case, and "undefined" as no id.
        read = Score(
            id="-",
            name="-",
            value=True,
            data_type="BOOLEAN",
            trace_id=trace_id,
            span_id=span_id,
            session_id=session_id,
            **({} if source is None else {"source": source}),
        )
    except ValidationError as error:
        raise InvalidValue(in_words(problems(error))) from None
    if not (read.trace_id or read.session_id):
        raise InvalidValue("feedback needs a target; give it a real trace_id or session_id")
    source = None if source is None else read.source
    return Grant(type_name, actor, read.trace_id, read.span_id, read.session_id, key, source)


def keys_of(secret: Secret | None) -> list[bytes]:
    """Text is split at commas, so that one environment variable can hold several secrets."""
    if not secret:
        raise InvalidValue(f"a secret is needed to sign tokens; {_MAKE_ONE}")
    if isinstance(secret, str):
        secret = [part.strip() for part in secret.split(",")]
    keys = [os.fsencode(each) for each in ([secret] if isinstance(secret, bytes) else secret)]
    if min(map(len, keys)) < _SHORTEST_SECRET:
        raise InvalidValue(
            f"a secret must have at least {_SHORTEST_SECRET} bytes, and a comma starts another; "
            f"{_MAKE_ONE}"
        )
    return keys


class Tokens:
    """One workspace's tokens. The first secret signs, and any of them is accepted."""

    def __init__(self, secret: Secret, workspace_id: str) -> None:
        self._keys = keys_of(secret)
        self._audience = f"scorewire:{workspace_id}"

    def mint(self, claims: Claims, expires_in: float | timedelta) -> str:
        seconds = expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in
        claims = {"aud": self._audience, "exp": int(time.time() + seconds), **claims}
        return jwt.encode(claims, self._keys[0], "HS256")

    def grant(self, request: Request, type_name: str) -> Grant:
        """What the request's token allows, if it is one for this feedback type."""
        claims = self._verified(request)
        if "scope" in claims:
            raise Refusal(403, "a token for feedback must have no `scope`")
        if (named := claims.get("type")) != type_name:
            raise Refusal(
                403, f"the URL names {type_name!r:.80}, but the token's `type` is {named!r:.80}"
            )
        for wrong, right in _CAMEL_CASE.items():
            if wrong in claims:
                raise _unauthorised(f"the token has the claim {wrong}; call it {right}")
        for name in _TEXT_CLAIMS:
            if not isinstance(claims.get(name), str | None):
                raise _unauthorised(f"the token's claim {name} must be a string")
        try:
            return checked_grant(*(claims.get(name) for name in (*_TEXT_CLAIMS, "source")))
        except InvalidValue as error:
            raise _unauthorised(f"the token is unusable: {error}") from None

    def with_scope(self, request: Request, scope: str) -> Claims:
        """The claims of the request's token, if it has this scope."""
        claims = self._verified(request)
        # A token with a type was meant for a browser, which must not get a scope by a slip.
        if claims.get("scope") != scope or "type" in claims:
            raise Refusal(403, f'the token must have "scope": "{scope}", and no `type`')
        return claims

    def _verified(self, request: Request) -> Claims:
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise _unauthorised("a token is needed, in the header Authorization: Bearer TOKEN")
        for key in self._keys:
            try:
                claims: Claims = jwt.decode(
                    text.strip(), key, ["HS256"], _JWT_OPTIONS, audience=self._audience
                )
            except jwt.InvalidSignatureError:
                continue
            except (jwt.PyJWTError, TypeError, OverflowError, RecursionError) as error:
                raise _unauthorised(self._fault(error)) from None
            if int(claims["exp"]) > _LATEST_EXPIRY:
                raise _unauthorised("the token's exp must be in seconds, not milliseconds")
            return claims
        raise _unauthorised("the token was not signed with this server's secret")

    def _fault(self, error: Exception) -> str:
        """In our own words, because PyJWT's may quote the token."""
        match error:
            case jwt.ExpiredSignatureError():
                return "the token has expired; mint a new one"
            case jwt.ImmatureSignatureError():
                return "the token is not valid yet; see its claim nbf"
            case jwt.MissingRequiredClaimError():
                return f"the token lacks the claim {error.claim}"
            case jwt.InvalidAudienceError():
                return f"the token is for another workspace; its aud must be {self._audience}"
        return "the token is not a well-formed JWT, signed with HS256"


def _unauthorised(detail: str) -> Refusal:
    return Refusal(401, detail, headers={"WWW-Authenticate": "Bearer"})
