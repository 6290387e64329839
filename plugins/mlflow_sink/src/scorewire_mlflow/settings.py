"""The variables and the file from which MLflow's own client takes its settings."""

import configparser
import ssl
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx

from scorewire import InvalidOption, basic_auth, first_variable

_DEFAULT_TIMEOUT = 30


def tracking_url(given: str | None) -> str:
    url = (given or first_variable("MLFLOW_TRACKING_URI")).strip()
    if not url.lower().startswith(("http://", "https://")):
        raise InvalidOption(
            "set the option base_url, or MLFLOW_TRACKING_URI, to a tracking server's http:// or "
            "https:// address; a database, a folder or `databricks` will not do"
        )
    return url


def request_timeout(given: float | None) -> float:
    if given is not None:
        return given
    try:
        return float(first_variable("MLFLOW_HTTP_REQUEST_TIMEOUT") or _DEFAULT_TIMEOUT)
    except ValueError:
        raise InvalidOption("MLFLOW_HTTP_REQUEST_TIMEOUT must be a number of seconds") from None


def login_header(username: str | None, password: str | None, token: str | None) -> dict[str, str]:
    """Options come before the environment; within each, a password comes before a token."""
    if token and not username:
        return {"authorization": f"Bearer {token.strip()}"}
    user = username or _credential("MLFLOW_TRACKING_USERNAME")
    secret = password or _credential("MLFLOW_TRACKING_PASSWORD")
    if user and secret:
        return basic_auth(user, secret)
    if username or password:
        raise InvalidOption("MLflow's options username and password go together; give both")
    if first_variable("MLFLOW_TRACKING_AUTH") or _is_on("MLFLOW_TRACKING_AWS_SIGV4"):
        raise InvalidOption(
            "MLFLOW_TRACKING_AUTH and MLFLOW_TRACKING_AWS_SIGV4 are not supported; "
            "give the option token, or username and password"
        )
    token = first_variable("MLFLOW_TRACKING_TOKEN")
    return {"authorization": f"Bearer {token}"} if token else {}


def client_factory() -> Callable[[], httpx.Client]:
    authority = first_variable("MLFLOW_TRACKING_SERVER_CERT_PATH")
    identity = first_variable("MLFLOW_TRACKING_CLIENT_CERT_PATH")
    try:
        if authority:
            context = ssl.create_default_context(cafile=authority)
        else:
            context = httpx.create_ssl_context(verify=not _is_on("MLFLOW_TRACKING_INSECURE_TLS"))
        if identity:
            context.load_cert_chain(identity)
    except OSError as error:
        raise InvalidOption(
            "MLFLOW_TRACKING_SERVER_CERT_PATH and MLFLOW_TRACKING_CLIENT_CERT_PATH "
            f"must name PEM files: {error}"
        ) from None
    return partial(httpx.Client, verify=context)


def _credential(variable: str) -> str:
    if value := first_variable(variable):
        return value
    saved = configparser.ConfigParser()
    try:
        saved.read(Path.home() / ".mlflow" / "credentials")
        return saved.get("mlflow", variable, fallback="")
    except RuntimeError:  # an account with no home folder
        return ""
    except configparser.Error:  # its message would quote the password
        raise InvalidOption("~/.mlflow/credentials is not a valid INI file; mend it") from None


def _is_on(variable: str) -> bool:
    return first_variable(variable).lower() in ("true", "1")
