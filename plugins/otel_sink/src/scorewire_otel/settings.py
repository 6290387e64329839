"""The standard `OTEL_EXPORTER_OTLP_*` variables, read as the Python exporter reads them."""

import gzip
import logging
import ssl
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from urllib.request import getproxies

import httpx

from scorewire import HttpConnection, InvalidOption, first_variable, parse_headers

logger = logging.getLogger("scorewire.sinks")

_DEFAULT_BASE_URL = "http://localhost:4318"
_DEFAULT_TIMEOUT = 10.0
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": partial(gzip.compress, compresslevel=6),
    "deflate": zlib.compress,
}


def connect(
    endpoint: str | None, headers: Mapping[str, str], timeout: float | None
) -> tuple[HttpConnection, Callable[[bytes], bytes]]:
    """The connection to the receiver, and the function that compresses a request's body."""
    compression = _variable("COMPRESSION").lower() or "none"
    if compression not in _COMPRESSORS:
        raise InvalidOption("OTEL_EXPORTER_OTLP_COMPRESSION must be none, gzip or deflate")
    all_headers = {**headers, "content-type": "application/x-protobuf"}
    if compression != "none":
        all_headers["content-encoding"] = compression
    url = endpoint or _endpoint()
    connection = HttpConnection(
        "the OTLP receiver",
        url,
        client=_client_factory(url),
        timeout=_timeout() if timeout is None else timeout,
        headers=all_headers,
    )
    # Not refused, since hosted receivers commonly serve both protocols at one address.
    if not endpoint and _variable("PROTOCOL").lower() == "grpc":
        logger.warning(
            "OTEL_EXPORTER_OTLP_PROTOCOL is grpc, but scores go by OTLP/HTTP to %s; set the "
            "option endpoint to the receiver's HTTP logs URL, usually on port 4318",
            connection.url,
        )
    return connection, _COMPRESSORS[compression]


def find_headers(given: Mapping[str, str] | str | None) -> dict[str, str]:
    headers = _variable("HEADERS") if given is None else given
    if isinstance(headers, str):
        return parse_headers(headers)
    return {name.lower(): value for name, value in headers.items()}


def sdk_is_disabled() -> bool:
    return first_variable("OTEL_SDK_DISABLED").lower() == "true"


def _variable(suffix: str) -> str:
    return first_variable(f"OTEL_EXPORTER_OTLP_LOGS_{suffix}", f"OTEL_EXPORTER_OTLP_{suffix}")


def _endpoint() -> str:
    if full_url := first_variable("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"):
        return full_url
    return (_variable("ENDPOINT") or _DEFAULT_BASE_URL).rstrip("/") + "/v1/logs"


def _timeout() -> float:
    try:
        return float(_variable("TIMEOUT") or _DEFAULT_TIMEOUT)
    except ValueError:
        raise InvalidOption("OTEL_EXPORTER_OTLP_TIMEOUT must be a number of seconds") from None


def _client_factory(url: str) -> Callable[[], httpx.Client]:
    tls, proxy = _tls(), _proxy(url)
    # Given a transport, httpx leaves the proxy variables alone.
    return lambda: httpx.Client(transport=httpx.HTTPTransport(verify=tls, proxy=proxy))


def _proxy(url: str) -> httpx.Proxy | None:
    """Chosen by requests, as the exporter's is: httpx misreads networks in `NO_PROXY`."""
    if not getproxies():
        return None
    from requests.utils import get_environ_proxies, select_proxy  # slow to import

    try:
        proxy = select_proxy(url, get_environ_proxies(url))
        return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
    except (ValueError, httpx.InvalidURL):
        raise InvalidOption(
            "the proxy that HTTP_PROXY, HTTPS_PROXY or ALL_PROXY names must be a URL that starts "
            "with http://, https://, socks5:// or socks5h://"
        ) from None


def _tls() -> ssl.SSLContext | bool:
    bundle = first_variable("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    authority, certificate = _variable("CERTIFICATE") or bundle, _variable("CLIENT_CERTIFICATE")
    if not (authority or certificate):
        return True
    try:
        if authority and Path(authority).is_dir():
            context = ssl.create_default_context(capath=authority)
        else:
            context = ssl.create_default_context(cafile=authority or None)
        if certificate:
            context.load_cert_chain(certificate, _variable("CLIENT_KEY") or None)
    except OSError as error:
        raise InvalidOption(
            "a file named by OTEL_EXPORTER_OTLP_CERTIFICATE, _CLIENT_CERTIFICATE, _CLIENT_KEY, "
            f"REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE cannot be loaded: {error}"
        ) from error
    return context
