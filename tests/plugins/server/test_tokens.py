"""Which tokens and secrets are accepted."""

import time
from datetime import timedelta

import jwt
import pytest
from pydantic import BaseModel

from scorewire import InvalidValue, open_workspace
from scorewire_server import create_app, token
from tests.plugins.server.models import Stars
from tests.plugins.server.serving import SECRET, STARS, bearer, signed, values

OTHER_SECRET = "another secret of over thirty-two bytes"


@pytest.mark.filterwarnings("ignore:The HMAC key")
@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"exp": 1}, 401, "expired"),
        ({"exp": None}, 401, "lacks the claim exp"),
        ({"exp": 1_800_000_000_000}, 401, "milliseconds"),
        ({"exp": float("inf")}, 401, "well-formed"),
        ({"exp": [1]}, 401, "well-formed"),
        ({"nbf": 9_000_000_000}, 401, "not valid yet"),
        ({"secret": None, "algorithm": "none"}, 401, "signed with HS256"),
        ({"algorithm": "HS512"}, 401, "signed with HS256"),
        ({"secret": OTHER_SECRET}, 401, "not signed with this server's secret"),
        ({"aud": None}, 401, "lacks the claim aud"),
        ({"aud": "scorewire:other"}, 401, "another workspace"),
        ({"type": "served_thumbs"}, 403, "'served_stars', but the token's `type` is 'served_th"),
        ({"type": None}, 403, "`type` is None"),
        ({"scope": "scores"}, 403, "no `scope`"),
        ({"sub": None}, 401, "actor"),
        ({"sub": " "}, 401, "actor"),
        ({"sub": "undefined"}, 401, "actor"),
        ({"sub": 7}, 401, "sub must be a string"),
        ({"trace_id": None}, 401, "needs a target"),
        ({"trace_id": "0" * 32}, 401, "needs a target"),
        ({"trace_id": 7}, 401, "trace_id must be a string"),
        ({"spanId": "00f067aa0ba902b7"}, 401, "call it span_id"),
        ({"source": {"turn": 1}}, 401, "source.turn"),
    ],
    ids=repr,
)
async def test_a_bad_token_stores_and_reads_nothing(client, workspace, changes, status, words):
    await workspace.give(Stars(rating=4, comment="private"), actor="ada", trace_id="t1")
    for method in ("PUT", "GET", "DELETE"):
        reply = await client.request(method, STARS, json={"rating": 1}, headers=bearer(**changes))
        assert (reply.status_code, words in reply.json()["detail"]) == (status, True)
    assert await workspace.head_seq() == 1


@pytest.mark.parametrize("header", [b"", b"Bearer", b"Bearer a.b.c", b"Bearer \xff.\xfe.\xfd"])
async def test_only_the_header_carries_a_token(client, header):
    headers = {b"Authorization": header, b"Cookie": f"token={signed()}".encode()}
    reply = await client.put(STARS, json={"rating": 1}, params={"token": signed()}, headers=headers)
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("changes", [{}, {"scope": "scores"}, {"type": None, "scope": "label"}])
async def test_a_persons_token_cannot_record_scores(client, changes):
    assert (await client.post("/v1/scores", json=[], headers=bearer(**changes))).status_code == 403


async def test_a_minting_clock_may_be_ahead(client):
    assert (await client.get(STARS, headers=bearer(iat=time.time() + 30))).status_code == 404


@pytest.mark.parametrize("both", [f"{OTHER_SECRET}, {SECRET}", [OTHER_SECRET.encode(), SECRET]])
async def test_the_first_secret_signs_and_any_is_accepted(workspace, client_of, client, both):
    rotating = client_of(create_app(workspace, secret=both, types=[Stars]))
    new = bearer(token(both, Stars, actor="ada", trace_id="t1"))
    assert [(await rotating.get(STARS, headers=h)).status_code for h in (new, bearer())] == [
        404
    ] * 2
    assert (await client.get(STARS, headers=new)).status_code == 401


@pytest.mark.parametrize("secret", [None, "", [], "s" * 31, f"{SECRET},short", [SECRET, b""]])
def test_a_short_secret_is_refused_unquoted(workspace, secret):
    with pytest.raises(InvalidValue, match="openssl rand -hex 32") as refusal:
        create_app(workspace, secret=secret)
    assert "sss" not in str(refusal.value)
    with pytest.raises(InvalidValue, match="openssl"):
        token(secret, Stars, actor="ada", trace_id="t1")


async def test_a_token_names_what_give_would(path, client_of):
    class PlainModel(BaseModel):
        fine: bool

    naming = {"actor": "ada", "trace_id": 2**100, "span_id": 5, "session_id": "chat", "key": "k"}
    minted = token(SECRET, PlainModel, **naming, expires_in=timedelta(hours=1), workspace_id="eu")
    claims = jwt.decode(minted, SECRET, ["HS256"], audience="scorewire:eu")
    assert claims["exp"] == pytest.approx(time.time() + 3600, abs=60)
    with open_workspace(path, workspace_id="eu") as workspace:
        client = client_of(create_app(workspace, secret=SECRET, types=[PlainModel]))
        await client.put("/v1/feedback/plain_model", json={"fine": True}, headers=bearer(minted))
        assert await workspace.get(PlainModel, **naming) == PlainModel(fine=True)
        assert values(workspace, session_id="chat") == {"fine": True}


@pytest.mark.parametrize("naming", [{"actor": "ada"}, {"actor": None, "trace_id": "t1"}])
def test_a_useless_token_is_not_minted(naming):
    with pytest.raises(InvalidValue, match=r"needs a target|names the person"):
        token(SECRET, Stars, **naming)
