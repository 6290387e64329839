import asyncio
import contextvars
import logging
import threading
import time
import traceback
from email.utils import formatdate

import httpx
import pytest

from scorewire import (
    HttpConnection,
    InvalidOption,
    SinkUnavailable,
    from_options,
    parse_headers,
    run_blocking,
)
from tests.support.server import RESET, Reply


class Built:
    def __init__(self, name: str, size: int = 1, fast: bool = False, client: "Unknown" = None):  # noqa: F821
        self.options = name, size, fast


def test_text_options_are_read_as_their_annotated_types():
    assert from_options(Built, {"name": "7", "size": "3", "fast": "no"}).options == ("7", 3, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a", "sise": "hunter2"}, "no option 'sise'; it takes name, size, fast, client"),
        ({"name": "a", "size": "hunter2"}, "'size' is not usable"),
        ({"name": "a", "client": "hunter2"}, "takes a Python object"),
        ({}, "needs the option 'name'"),
    ],
)
def test_a_bad_option_is_named_and_its_value_is_not(options, message):
    with pytest.raises(InvalidOption, match=message) as raised:
        from_options(Built, options)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_headers_are_parsed_as_otel_writes_them():
    assert parse_headers(" A=b%20c, d=e=f,") == {"a": "b c", "d": "e=f"}
    with pytest.raises(InvalidOption, match="name=value"):
        parse_headers("Bearer token")


async def test_blocking_calls_see_the_context_and_run_side_by_side():
    variable = contextvars.ContextVar("variable")
    variable.set("seen")
    together = threading.Barrier(8, timeout=30)

    def meet():
        together.wait()
        return variable.get()

    assert await asyncio.gather(*(run_blocking(meet) for _ in range(8))) == ["seen"] * 8
    with pytest.raises(ZeroDivisionError):
        await run_blocking(divmod, 1, 0)


def connect(url, **options):
    return HttpConnection("the backend", url, client=httpx.Client, timeout=5, **options)


@pytest.mark.parametrize("fault", [RESET, Reply(500, b"got hunter2 and Bearer t0ken-1 \x1b[31m")])
async def test_secrets_reach_the_server_but_no_message_or_log(otlp, caplog, fault):
    caplog.set_level(logging.INFO)
    otlp.fault = fault
    connection = connect(otlp.url.replace("//", "//me:hunter2@"), headers={"X-Key": "t0ken-1"})
    try:
        error = connection.unavailable(await connection.request("GET"))
    except SinkUnavailable as raised:
        error = raised
    assert otlp.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="
    shown = "".join(traceback.format_exception(error)) + caplog.text
    assert not [text for text in ("hunter2", "t0ken-1", "\x1b") if text in shown]


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("soon", None), (lambda: formatdate(time.time() + 900), 900)]
)
async def test_retry_after_is_seconds_or_a_date(otlp, header, seconds):
    header = header().replace("-0000", "GMT") if callable(header) else header
    otlp.fault = Reply(429, b"", {"Retry-After": header})
    connection = connect(otlp.url)
    error = connection.unavailable(await connection.request("GET"))
    assert error.retry_after == (seconds and pytest.approx(seconds, rel=0.1))


@pytest.mark.parametrize("url", ["example.test", "ftp://example.test", "http://", "http://a:b/c"])
def test_an_unusable_url_fails_at_construction(url):
    with pytest.raises(InvalidOption, match="URL must look like"):
        connect(url)


def test_a_key_cannot_smuggle_a_header(otlp):
    with pytest.raises(InvalidOption, match="one line of ASCII"):
        connect(otlp.url, headers={"X-Key": "a\r\nX-Other: b"})
