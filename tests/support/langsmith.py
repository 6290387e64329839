"""A stand-in for LangSmith's feedback routes, with a switch for each thing that we do not know."""

import json
from collections import deque
from datetime import UTC, datetime
from operator import itemgetter
from urllib.parse import parse_qs, urlencode
from uuid import UUID, uuid4

from scorewire import Score
from tests.support.server import LoopbackServer, Reply

API_KEY = "lsv2_pt_0123456789abcdef"
RUN = "0193b1c2-7d4e-7a10-8f3b-5c6d7e8f9a0b"
NOT_FOUND = Reply(404, {"detail": "Resource not found"})
CONFLICT = Reply(409, {"detail": "Feedback already exists"})


class LangSmithStandIn(LoopbackServer):
    """The switches:

    repeats: what a second POST of an id does: conflicts, is_ignored, replaces or doubles.
    lag: how many more requests it takes for a write to show.
    deleted: what becomes of a deleted row: is_gone, comes_back when its key is next written to
        its target, or its id stays taken, and either conflicts or is_ignored.
    missing_runs: feedback on one of `absent_runs` is: refused, kept or dropped.
    longest_text: past this, a comment is cut and a value dropped, without a word.
    """

    def __init__(
        self,
        repeats="conflicts",
        lag=0,
        deleted="is_gone",
        missing_runs="refused",
        longest_text=None,
    ):
        super().__init__()
        self.repeats, self.lag, self.deleted = repeats, lag, deleted
        self.missing_runs, self.longest_text = missing_runs, longest_text
        self.projects = {"chat": str(uuid4()), "other": str(uuid4())}
        self.agents = {("support", "PRODUCTION"): "other"}
        self.retention = {}  # trace_tier and longlived_ttl_days, as a project shows them
        self.absent_runs = set()
        self._server.RequestHandlerClass = _joining_repeats(self._server.RequestHandlerClass)
        self.rows, self._graves, self._late = [], [], deque()

    @property
    def options(self):
        return {"base_url": self.url, "api_key": API_KEY, "project": "chat", "delete_delay": 0}

    def bodies(self, method):
        return [json.loads(r.body) for r in self.requests if r.method == method]

    def catch_up(self, until=float("inf")):
        with self.lock:
            while self._late and self._late[0][0] <= until:
                self._late.popleft()[1]()

    def add(self, **fields):
        """Feedback that someone made in LangSmith."""
        usual = {"id": str(uuid4()), "key": "helpful", "run_id": RUN}
        row = self._row(usual | {"session_id": self.projects["chat"]} | fields)
        self.rows.append(row)
        return row

    async def recorded(self):
        """Reads the rows' own fields, and takes from our metadata only what has no field."""
        return [_as_score(row) for row in list(self.rows)]

    def handle(self, request):
        self.catch_up(until=len(self.requests))
        if request.path in ("/info", "/api/v1/info"):
            return Reply(200, {"version": "0.18.0"})
        if request.headers.get("x-api-key") != API_KEY:
            return Reply(403, {"detail": "Forbidden"})
        if request.path == "/api/v1/sessions/resolutions" and request.query["kind"] == "AGENT":
            name = self.agents.get((request.query["id"], request.query["environment"]))
            return Reply(200, {"session_id": self.projects[name]}) if name else NOT_FOUND
        match request.method, request.path.removeprefix("/api/v1").split("/")[1:]:
            case "GET", ["sessions"]:
                projects = [_project(id_, name) for name, id_ in self.projects.items()]
                by = "name" if "name" in request.query else "id"
                return Reply(
                    200, [p | self.retention for p in projects if p[by] == request.query[by]]
                )
            case "GET", ["feedback"]:
                return self._list(request.query)
            case "POST", ["feedback"]:
                return self._create(json.loads(request.body))
            case method, ["feedback", feedback_id]:
                return self._one(method, feedback_id, json.loads(request.body or "{}"))
        return Reply(404, {"detail": "Not Found"})

    def _create(self, body):
        if refusal := _refusal(body):
            return refusal
        if body["session_id"] not in self.projects.values():
            return NOT_FOUND
        row = self._row(body)
        if row["run_id"] in self.absent_runs and self.missing_runs != "kept":
            return NOT_FOUND if self.missing_runs == "refused" else Reply(200, row)
        if self.deleted in ("conflicts", "is_ignored") and _with_id(self._graves, row["id"]):
            return CONFLICT if self.deleted == "conflicts" else Reply(200, row)
        is_on_its_way = any(write.__defaults__ == (row["id"],) for _, write in self._late)
        if self.repeats == "conflicts" and (is_on_its_way or _with_id(self.rows, row["id"])):
            return CONFLICT

        def insert(feedback_id=row["id"]):
            earlier = _with_id(self.rows, feedback_id)
            if earlier and self.repeats == "replaces":
                earlier[0].update(row)
            elif not earlier or self.repeats == "doubles":
                self.rows.append(row)
            if self.deleted == "comes_back":
                self._raise_the_dead(row)

        return self._write(insert, row)

    def _one(self, method, feedback_id, body):
        rows = _with_id(self.rows, feedback_id)
        if not rows:
            return NOT_FOUND
        if method == "GET":
            return Reply(200, rows[0])
        if method == "PATCH":
            changes = self._stored(
                {k: body[k] for k in body.keys() & {"score", "value", "comment"}}
            )
            update = lambda: [row.update(changes) for row in rows]  # noqa: E731
            return _refusal(rows[0] | body) or self._write(update, rows[0] | changes)

        def bury():
            self._graves += _with_id(self.rows, feedback_id)
            self.rows = [row for row in self.rows if row["id"] != feedback_id]

        return self._write(bury, None)

    def _write(self, write, answer):
        self._late.append((len(self.requests) + self.lag, write))
        self.catch_up(until=len(self.requests))
        return Reply(200, answer)

    def _raise_the_dead(self, row):
        place = itemgetter("key", "run_id", "feedback_thread_id")
        for dead in [grave for grave in self._graves if place(grave) == place(row)]:
            self._graves.remove(dead)
            if not _with_id(self.rows, dead["id"]):
                self.rows.append(dead)

    def _list(self, query):
        tests = {
            "session": lambda row, given: row["session_id"] == given,
            "run": lambda row, given: row["run_id"] in given.split(" "),
            "feedback_thread_id": lambda row, given: row["feedback_thread_id"] == given,
            "key": lambda row, given: row["key"] == given,
            "has_score": lambda row, given: (row["score"] is not None) == (given == "true"),
            "has_comment": lambda row, given: bool(row["comment"]) == (given == "true"),
            "min_created_at": lambda row, given: row["created_at"] > _without_zone(given),
        }
        rows = self.rows
        for name in query.keys() & tests:
            rows = [row for row in rows if tests[name](row, query[name])]
        rows = sorted(rows, key=lambda row: row["created_at"], reverse=True)
        offset, limit = int(query.get("offset", 0)), int(query["limit"])
        return Reply(200, rows[offset : offset + limit]) if limit <= 100 else _invalid("limit")

    def _row(self, body):
        optional = ("run_id", "trace_id", "feedback_thread_id", "score", "value", "comment")
        row = dict.fromkeys((*optional, "feedback_source")) | self._stored(body)
        row["created_at"] = _without_zone(body.get("created_at", datetime.now(UTC).isoformat()))
        return row | {"modified_at": row["created_at"]}

    def _stored(self, body):
        """A column of numbers keeps no boolean."""
        kept = dict(body)
        if kept.get("score") is not None:
            kept["score"] = float(kept["score"])
        if kept.get("comment"):
            kept["comment"] = kept["comment"][: self.longest_text]
        if self.longest_text and len(str(kept.get("value"))) > self.longest_text:
            kept["value"] = None
        return kept


def _joining_repeats(handler):
    """A request's `query` holds one value for each name, and LangSmith's lists repeat the name."""

    class Joining(handler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            joined = {name: " ".join(values) for name, values in parse_qs(query).items()}
            self.path = f"{path}?{urlencode(joined)}"
            self.serve()

    return Joining


def _project(project_id, name):
    return {"id": project_id, "name": name, "tenant_id": project_id, "reference_dataset_id": None}


def _with_id(rows, feedback_id):
    return [row for row in rows if row["id"] == feedback_id]


def _without_zone(time):
    moment = datetime.fromisoformat(time).astimezone(UTC)
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds")


def _invalid(field, given=None):
    return Reply(422, {"detail": [{"loc": ["body", field], "msg": "is not valid", "input": given}]})


def _refusal(body):
    for field in ("id", "session_id", "run_id" if body.get("run_id") else "id"):
        try:
            UUID(body.get(field) or "")
        except ValueError:
            return _invalid(field)
    score = body.get("score") or 0
    if abs(score) > 99_999.9999 or round(score, 4) != score:
        return _invalid("score", score)
    if len(body["key"]) > 180:
        return _invalid("key", body)
    if "\\u0000" in json.dumps([body["key"], body.get("value"), body.get("comment")]):
        return Reply(500, {"detail": "Internal server error"})
    return None


def _as_score(row):
    source = dict(row["feedback_source"]["metadata"])
    ours = json.loads(source.pop("scorewire.score"))
    value = row["value"] if row["score"] is None else row["score"]
    on_span = (row["run_id"] or "").startswith("00000000-0000-0000")
    span_id = UUID(row["run_id"]).hex[16:] if on_span else None
    if ours.get("span_id") == row["run_id"]:
        span_id = row["run_id"]
    return Score(
        id=ours["id"],
        name=row["key"],
        value=bool(value) if ours["data_type"] == "BOOLEAN" else value,
        data_type=ours["data_type"],
        trace_id=ours["trace_id"] if span_id else row["run_id"],
        span_id=span_id,
        session_id=row["feedback_thread_id"],
        timestamp=datetime.fromisoformat(row["created_at"] + "Z"),
        explanation=row["comment"],
        **{key: source.pop(key, None) for key in ("evaluator", "version", "confidence")},
        source=source,
    )
