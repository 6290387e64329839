"""An MLflow tracking server: its replies, its experiments and its listings."""

import re
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from scorewire import (
    Closing,
    HttpConnection,
    HttpReply,
    InvalidOption,
    SinkUnavailable,
    first_variable,
)
from scorewire_mlflow import settings
from scorewire_mlflow.assessments import SESSION_KEY, Json, session_of

API = "/api/3.0/mlflow"
_EXPERIMENTS = "/api/2.0/mlflow/experiments"
_PAGE_LENGTH = 100
_UNQUOTABLE = re.compile(r"""['"`\\\x00-\x1f]""")


class MlflowClient(Closing):
    """What the sink and the config store share."""

    _oldest_server = "3.2"

    def __init__(
        self,
        *,
        base_url: str | None = None,
        experiment: str | None = None,
        experiment_id: str | None = None,
        username: str | None = None,
        password: str | None = None,
        token: str | None = None,
        mlflow_workspace: str | None = None,
        timeout: float | None = None,
        concurrency: int = 4,
    ) -> None:
        if concurrency < 1:
            raise InvalidOption("MLflow's concurrency must be 1 or more")
        self.concurrency = concurrency
        if not experiment and experiment_id is None:
            experiment = first_variable("MLFLOW_EXPERIMENT_NAME")
            experiment_id = first_variable("MLFLOW_EXPERIMENT_ID")
        self._experiment_name = experiment
        self._experiment_id = "" if experiment_id is None else str(experiment_id)
        headers = settings.login_header(username, password, token)
        self._workspace = mlflow_workspace or first_variable("MLFLOW_WORKSPACE")
        if self._workspace:
            headers["x-mlflow-workspace"] = self._workspace
        self._http = HttpConnection(
            "MLflow",
            settings.tracking_url(base_url),
            client=settings.client_factory(),
            timeout=settings.request_timeout(timeout),
            headers=headers,
        )

    def __repr__(self) -> str:
        experiment = self._experiment_name or self._experiment_id or None
        return f"{type(self).__name__}(base_url={self._http.url!r}, experiment={experiment!r})"

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _named_experiment(self, *, patient: bool = False) -> Json | None:
        """The experiment that the options name, if they name one."""
        if name := self._experiment_name:
            path, params = "get-by-name", {"experiment_name": name}
        elif name := self._experiment_id:
            path, params = "get", {"experiment_id": name}
        else:
            return None
        reply = await self._http.request(
            "GET", f"{_EXPERIMENTS}/{path}", params=params, patient=patient
        )
        found: Json = reply.json().get("experiment", {})
        if is_absent(reply) or found.get("lifecycle_stage") == "deleted":
            raise SinkUnavailable(
                f"MLflow has no experiment {name!r}; check the options experiment, experiment_id "
                "and mlflow_workspace, or their variables"
            )
        if "experiment_id" not in found:
            raise self._unavailable(reply)
        if self._experiment_id not in ("", found["experiment_id"]):
            raise SinkUnavailable(
                f"MLflow's experiment {name!r} has the id {found['experiment_id']}, "
                f"not {self._experiment_id}; give only the name or only the id"
            )
        return found

    async def _experiments(self, *, patient: bool = False) -> list[str]:
        """The named experiment, or else all that the account may read. Never none."""
        if named := await self._named_experiment(patient=patient):
            return [str(named["experiment_id"])]
        listing = self._list(f"{_EXPERIMENTS}/search", "experiments", {}, patient=patient)
        if ids := [experiment["experiment_id"] async for experiment in listing]:
            return ids
        raise SinkUnavailable(
            f"MLflow at {self._http.url} shows this account no experiment; grant it edit rights"
        )

    async def _list(
        self, path: str, key: str, params: Json, *, patient: bool = False
    ) -> AsyncIterator[Json]:
        params = {"max_results": _PAGE_LENGTH, **params}
        while True:
            reply = await self._http.request("GET", path, params=params, patient=patient)
            items, params["page_token"] = self._page(reply, key)
            for item in items:
                yield item
            if not params["page_token"]:
                return

    async def _traces(self, *conditions: str, patient: bool = False) -> AsyncIterator[Json]:
        """Each trace once, with its assessments, from the newest to the oldest.

        A page token is an offset, which new and deleted traces shift. So each page starts at the
        time where the last ended, and tokens serve only within one millisecond.
        """
        locations = [
            {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment}}
            for experiment in await self._experiments(patient=patient)
        ]
        query = {"locations": locations, "max_results": _PAGE_LENGTH}
        page: Json = {"filter": " AND ".join(conditions)}
        moment: int | None = None
        seen_then: set[str] = set()
        while True:
            reply = await self._http.request(
                "POST", f"{API}/traces/search", json=query | page, patient=patient
            )
            traces, token = self._page(reply, "traces")
            began_at = moment
            for trace in traces:
                if (started := _milliseconds(trace["request_time"])) != moment:
                    moment, seen_then = started, set()
                if trace["trace_id"] not in seen_then:
                    seen_then.add(trace["trace_id"])
                    yield trace
            if not token:
                return
            if moment == began_at:
                page["page_token"] = token
            else:
                page = {"filter": " AND ".join([*conditions, f"timestamp_ms <= {moment}"])}

    async def _traces_of(self, session_id: str) -> list[Json]:
        """A session's traces, the earliest first."""
        # MLflow's filters have no escapes, so a wildcard stands in for what cannot be quoted.
        pattern = _UNQUOTABLE.sub("_", session_id)
        operator = "=" if pattern == session_id else "LIKE"
        alike = self._traces(f"metadata.`{SESSION_KEY}` {operator} '{pattern}'")
        return [trace async for trace in alike if session_of(trace) == session_id][::-1]

    def _page(self, reply: HttpReply, key: str) -> tuple[list[Json], Any]:
        """An empty page is `{}`, which must not be confused with a reply from something else."""
        page = reply.json()
        is_empty = reply.text.strip() == "{}" or page.keys() == {"next_page_token"}
        if reply.status != 200 or not (is_empty or isinstance(page.get(key), list)):
            raise self._unavailable(reply)
        return page.get(key, []), page.get("next_page_token")

    def _unavailable(self, reply: HttpReply) -> SinkUnavailable:
        if reply.status in (404, 405) and not error_code(reply):
            return SinkUnavailable(
                f"MLflow at {self._http.url} answered {reply.status}; check the URL, "
                f"and that the server is version {self._oldest_server} or later"
            )
        if reply.status == 403 and reply.text.startswith("Invalid Host header"):
            return SinkUnavailable(
                f"MLflow refuses the host name in {self._http.url}; "
                "add it to MLFLOW_SERVER_ALLOWED_HOSTS on the server"
            )
        return self._http.unavailable(reply)

    def _words(self, reply: HttpReply) -> str:
        return self._http.redact(str(reply.json().get("message", reply.text)))


def error_code(reply: HttpReply) -> Any:
    return reply.json().get("error_code")


def is_absent(reply: HttpReply) -> bool:
    """A 404 in HTML means that there is no such route, and says nothing of what was asked for."""
    return reply.status == 404 and error_code(reply) == "RESOURCE_DOES_NOT_EXIST"


def is_refusal(reply: HttpReply) -> bool:
    return reply.status == 413 or (
        reply.status == 400 and error_code(reply) == "INVALID_PARAMETER_VALUE"
    )


def _milliseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000)
