"""Where LangSmith is and which project is meant: from options, or as its own SDK works it out."""

import json
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel

from scorewire import InvalidOption, first_variable

_CLOUD = "https://api.smith.langchain.com"
_API_PATH = re.compile(r"(/api(/v1)?)?/*$")


class Login(NamedTuple):
    url: str
    """The server's address, less `api_path`."""
    api_path: str
    headers: dict[str, str]
    is_cloud: bool


class Agent(NamedTuple):
    """An agent's environment, which LangSmith resolves to a tracing project."""

    id: str
    environment: str


class _Profile(BaseModel):
    api_url: str | None = None
    api_key: str | None = None
    api_key_env: str | None = None
    workspace_id: str | None = None


class _ProfileFile(BaseModel):
    current_profile: str | None = None
    profiles: dict[str, _Profile] = {}


def find_login(base_url: str | None, api_key: str | None, workspace_id: str | None) -> Login:
    profile = _profile()
    its_url = profile.api_url or _CLOUD
    url, api_path = _split(base_url or _setting("ENDPOINT") or its_url)
    if url != _split(its_url)[0]:  # a profile's key goes only to the profile's own server
        profile = _Profile()
    saved_key = profile.api_key or (profile.api_key_env and first_variable(profile.api_key_env))
    headers = {
        "x-api-key": api_key or _setting("API_KEY") or saved_key,
        "x-tenant-id": workspace_id or _setting("WORKSPACE_ID") or profile.workspace_id,
    }
    is_cloud = (urlsplit(url).hostname or "").endswith(".langchain.com")
    if is_cloud and not headers["x-api-key"]:
        raise InvalidOption("LangSmith needs a key; set the option api_key, or LANGSMITH_API_KEY")
    return Login(url, api_path, {name: text for name, text in headers.items() if text}, is_cloud)


def find_project(given: str | None) -> str | Agent:
    if given:
        return given
    name = first_variable("HOSTED_LANGSERVE_PROJECT_NAME") or _setting("PROJECT")
    name = name or _setting("SESSION")
    agent = Agent(*(first_variable(f"LANGSMITH_AGENT_{part}") for part in ("ID", "ENVIRONMENT")))
    if not any(agent):
        return name or "default"
    if name or not all(agent):
        raise InvalidOption(
            "set both LANGSMITH_AGENT_ID and LANGSMITH_AGENT_ENVIRONMENT, or else "
            "LANGSMITH_PROJECT; or give the option project, which comes before them"
        )
    return agent


def _profile() -> _Profile:
    """Ignoring a broken or missing profile could send a self-hosted server's key to the cloud."""
    path = first_variable("LANGSMITH_CONFIG_FILE") or "~/.langsmith/config.json"
    try:
        saved = _ProfileFile.model_validate(json.loads(Path(path).expanduser().read_bytes()))
    except (FileNotFoundError, RuntimeError):  # the second is for an account with no home folder
        saved = _ProfileFile()
    except (OSError, ValueError):  # Pydantic's message would quote the key
        raise InvalidOption(
            f"{path} cannot be read as LangSmith's profiles; mend it, "
            "or point LANGSMITH_CONFIG_FILE elsewhere"
        ) from None
    name = first_variable("LANGSMITH_PROFILE") or saved.current_profile
    if name and name not in saved.profiles:
        raise InvalidOption(f"{path} has no profile {name!r}; check LANGSMITH_PROFILE")
    return saved.profiles.get(name or "default", _Profile())


def _split(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        raise InvalidOption("LangSmith's URL must look like https://host") from None
    root = _API_PATH.sub("", parts.path, count=1)
    return parts._replace(path=root).geturl(), parts.path.removeprefix(root).rstrip("/")


def _setting(name: str) -> str:
    """LangSmith's own client takes the quotes off too, which `docker --env-file` leaves on."""
    return first_variable(f"LANGSMITH_{name}", f"LANGCHAIN_{name}").strip("\"'")
