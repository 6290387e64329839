"""A strict stand-in for a Langfuse server, checked against `langfuse-cases.json`."""

import json
import math
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import unquote
from uuid import uuid4

from scorewire import Score
from tests.support import langfuse_rules as rules
from tests.support.langfuse_listing import list_scores
from tests.support.server import LoopbackServer, Reply

SECRET_KEY = "sk-lf-very-secret"
SERVER_ERROR = Reply(500, {"message": "Internal Server Error"})


class LangfuseProject:
    """One project's keys, scores and queues."""

    def __init__(self, server):
        self.url, self.lock = server.url, server.lock
        self.project_id = uuid4().hex
        self.public_key = f"pk-lf-{uuid4()}"  # the SDK keeps one client per public key
        self.has_ingestion = self.takes_arrays = True
        self.ties = "event id"  # or on newer servers "upload time", to the second
        self.write_lag = self.delete_lag = 0
        self.seconds_per_delete = 0  # 120 on a self-hosted server, which runs one at a time
        self.keeps_event_files = False  # with them, a write on another day joins the first row
        self.deletes_left = self.reads_left = math.inf  # Cloud's quotas; then the reply is 429
        self.retry_after = 1
        self.listed_days = None  # Cloud's cheaper plans leave older scores out of every list
        self.retention_days = None  # older scores are deleted
        self.lists_old_versions = False  # as under LANGFUSE_SKIP_SCORES_DEDUP_PROJECT_IDS
        self.drops = lambda body: False  # whether the worker loses a score that was accepted
        self.verdict = lambda body: None  # may return an item's status and message
        self.configs = []
        self.accepted = []
        self.deleted = []
        self._files = {}
        self._queued = []
        self._order = count()
        self._next_delete = 0

    @property
    def options(self):
        return {"base_url": self.url, "public_key": self.public_key, "secret_key": SECRET_KEY}

    @property
    def arguments(self):
        return [part for name, value in self.options.items() for part in ("-o", f"{name}={value}")]

    @property
    def rows(self):
        """What the workers have stored so far: one row per id, name and UTC day."""
        return self._rows_of(None)

    def _rows_of(self, ids):
        with self.lock:
            self._work(time.monotonic())
            of_ids = [self._files.get(each, {}) for each in ids or self._files]
            rows = [self._row(files) for rows in of_ids for files in rows.values()]
        return _within(self.retention_days, rows)

    @property
    def values(self):
        rows = self.rows
        by_id = {row["id"]: row["value"] for row in rows}
        assert len(by_id) == len(rows), "a score id has two rows"
        return by_id

    def finish_queued_work(self):
        with self.lock:
            self._work(math.inf)

    def add_score(self, timestamp=None, **row):
        """As Langfuse's own interface stores one: at once, and over any row of its id."""
        row = {"id": str(uuid4()), "dataType": "NUMERIC", "source": "ANNOTATION", **row}
        file = self._file(uuid4().hex, timestamp or datetime.now(UTC), row)
        with self.lock:
            self._work(time.monotonic())
            self._files[row["id"]] = {(row["name"], file["day"]): [file]}
        return row["id"]

    async def recorded(self):
        return [_as_score(row) for row in self.rows]

    def has_key_of(self, request):
        token = b64encode(f"{self.public_key}:{SECRET_KEY}".encode()).decode()
        return request.headers.get("authorization") == f"Basic {token}"

    def serve(self, request):
        path = request.path.removeprefix("/api/public/")
        if (request.method, path) == ("GET", "projects"):
            retention = {"retentionDays": self.retention_days} if self.retention_days else {}
            return Reply(200, {"data": [{"id": self.project_id, "name": "chat", **retention}]})
        if path in ("score-configs", "v3/scores"):
            if self.reads_left <= 0:
                return self._rate_limit()
            self.reads_left -= 1
        if request.method == "DELETE" and path.startswith("scores/") and path.count("/") == 1:
            return self._delete(unquote(path.removeprefix("scores/")))
        if (request.method, path) == ("GET", "score-configs"):
            return self._list_configs(request.query)
        if (request.method, path) == ("GET", "v3/scores"):
            return self._list_scores(request.query)
        routes = {"scores": self._post_scores, "score-configs": self._create_config}
        if self.has_ingestion:
            routes["ingestion"] = self._ingest
        if request.method != "POST" or path not in routes:
            return Reply(404, b"Not found")
        if len(request.body) > (4.5 if path == "ingestion" else 1) * 2**20:
            return Reply(413, b"Body exceeded limit")
        try:
            assert request.headers.get("content-type") == "application/json"
            body = json.loads(request.body, parse_constant=int)
        except (ValueError, AssertionError):
            return Reply(400, b"Invalid JSON")
        return routes[path](body)

    def _rate_limit(self):
        return Reply(429, {"message": "Rate limit exceeded"}, {"Retry-After": self.retry_after})

    def _list_scores(self, query):
        rows = self._rows_of("id" in query and {part.strip() for part in query["id"].split(",")})
        if self.lists_old_versions:
            histories = [files for rows in self._files.values() for files in rows.values()]
            rows = [
                self._merge(files[:count]) | {"version": count}
                for files in histories
                for count in range(1, len(files) + 1)
            ]
        return list_scores(_within(self.listed_days, rows), query)

    def _ingest(self, body):
        successes, errors, taken = [], [], []
        for event in reversed(body["batch"]):  # the reply's order is not the request's
            problem = rules.check_event(event)
            if failure := (400, problem) if problem else self.verdict(event["body"]):
                error = {
                    "status": failure[0],
                    "message": "Invalid",
                    "error": json.dumps(failure[1]),
                }
                errors.append({"id": event.get("id", "unknown"), **error})
                continue
            successes.append({"id": event["id"], "status": 201})
            if event["body"].get("id"):
                taken.append((event["id"], rules.zoned_time(event["timestamp"]), event["body"]))
        # The events of one score in one request are one job, so they make one row.
        latest_first = sorted(taken, key=lambda event: event[1], reverse=True)
        earliest = {body["id"]: moment for _, moment, body in latest_first}
        for event_id, moment, body in taken:
            self._write(event_id, moment, body, earliest[body["id"]])
        return Reply(207, {"successes": successes, "errors": errors})

    def _post_scores(self, body):
        now = datetime.now(UTC)
        if isinstance(body, dict):
            if problem := rules.check_direct_score(body):
                return Reply(400, {"message": "Invalid", "error": [{"message": problem}]})
            self._write(uuid4().hex, now, body := {"id": uuid4().hex, **body})
            return Reply(200, {"id": body["id"]})
        if not self.takes_arrays:
            return Reply(
                400, {"message": "Invalid", "error": [{"code": "invalid_type", "path": []}]}
            )
        errors = []
        for item in body:
            if problem := rules.check_direct_score(item) or (self.verdict(item) or [0, None])[1]:
                errors.append({"message": problem})
            else:
                self._write(uuid4().hex, rules.zoned_time(item.get("timestamp")) or now, item)
        if not errors:
            return Reply(202, {"message": "Accepted"})
        counts = {"accepted": len(body) - len(errors), "rejected": len(errors)}
        return Reply(207, {**counts, "errors": errors})

    def _delete(self, score_id):
        if self.deletes_left <= 0:
            return self._rate_limit()
        if "\0" in score_id:
            return SERVER_ERROR
        self.deletes_left -= 1
        self.deleted.append(score_id)
        due = max(time.monotonic() + self.delete_lag, self._next_delete)
        self._next_delete = due + self.seconds_per_delete if self.seconds_per_delete else 0
        self._queued.append((due, next(self._order), score_id, None))
        return Reply(202, {"message": "Score deletion queued successfully"})

    def _write(self, event_id, moment, body, earliest=None):
        self.accepted.append(body)
        config = next((c for c in self.configs if c["id"] == body.get("configId")), None)
        if rules.check_against_config(body, config) or self.drops(body):
            return  # the worker drops it, long after the reply
        body = {**body, "name": config["name"]} if config else body
        file = self._file(event_id, moment, body, earliest)
        self._queued.append((time.monotonic() + self.write_lag, file["order"], body["id"], file))

    def _file(self, event_id, moment, body, earliest=None):
        moment = moment.astimezone(UTC)
        return {
            "event_id": event_id,
            "order": next(self._order),
            "uploaded": int(time.time()),
            "timestamp": moment.replace(microsecond=moment.microsecond // 1000 * 1000),
            "day": (earliest or moment).astimezone(UTC).date(),
            "body": body,
        }

    def _work(self, until):
        due = sorted(job for job in self._queued if job[0] <= until)
        self._queued = [job for job in self._queued if job[0] > until]
        for _, _, score_id, file in due:
            if file is None:
                self._files.pop(score_id, None)
            else:
                rows = self._files.setdefault(score_id, {})
                row = file["body"]["name"], file["day"]
                if self.keeps_event_files:
                    row = min([row, *(held for held in rows if held[0] == row[0])])
                rows.setdefault(row, []).append(file)

    def _row(self, files):
        """Files are only ever added, so the last one can remember their merge."""
        merged = files[-1].setdefault("merged", {})
        return dict(merged.get(self.ties) or merged.setdefault(self.ties, self._merge(files)))

    def _merge(self, files):
        if self.ties == "event id":
            tied = sorted(files, key=lambda file: file["event_id"], reverse=True)
        else:
            tied = sorted(files, key=lambda file: (file["uploaded"], file["event_id"]))
        row = {}
        for file in sorted(tied, key=lambda file: file["timestamp"]):
            body = {**file["body"], "timestamp": file["timestamp"]}
            first = {key: row[key] for key in ("timestamp", "traceId", "environment") if key in row}
            metadata = {**row.get("metadata", {}), **(body.get("metadata") or {})}
            kept = {key: row[key] for key in row.keys() - {"source", "queueId"}}
            row = {**kept, **body, **first, "metadata": metadata}
        if row.get("comment") == "":  # shown as no comment is
            del row["comment"]
        return {key: value for key, value in row.items() if value is not None}

    def _create_config(self, body):
        if problem := rules.check_config(body):
            return Reply(400, {"message": "Invalid request data", "error": [{"message": problem}]})
        labels = [category["label"] for category in body.get("categories") or ()]
        if "\0" in "".join([body.get("description") or "", *labels]):
            return SERVER_ERROR
        if body["dataType"] == "BOOLEAN":
            body["categories"] = rules.BOOLEAN_CATEGORIES
        return Reply(200, self.add_config(**body))

    def add_config(self, **fields):
        times = dict.fromkeys(["createdAt", "updatedAt"], datetime.now(UTC).isoformat())
        config = {"id": uuid4().hex, "projectId": "p", "isArchived": False, **times, **fields}
        self.configs.append(config)
        return config

    def _list_configs(self, query):
        page, limit = int(query.get("page", 1)), int(query.get("limit", 50))
        if limit > 100:
            return Reply(400, {"message": "limit must be at most 100"})
        rows = self.configs[::-1][(page - 1) * limit : page * limit]
        total = len(self.configs)
        meta = {"page": page, "limit": limit, "totalItems": total, "totalPages": -(-total // limit)}
        return Reply(200, {"data": [r for r in rows if rules.is_valid_config(r)], "meta": meta})


class LangfuseStandIn(LoopbackServer, LangfuseProject):
    """A server, which is also its first project."""

    def __init__(self):
        LoopbackServer.__init__(self)
        LangfuseProject.__init__(self, self)
        self._projects = [self]

    def add_project(self):
        self._projects.append(LangfuseProject(self))
        return self._projects[-1]

    def handle(self, request):
        for project in self._projects:
            if project.has_key_of(request):
                return project.serve(request)
        return Reply(401, {"message": "Invalid credentials"})


def _within(days, rows):
    if days is None:
        return rows
    floor = datetime.now(UTC) - timedelta(days=days)
    return [row for row in rows if row["timestamp"] >= floor]


def _as_score(row):
    source = {k: v for k, v in row["metadata"].items() if not k.startswith("scorewire.text.")}
    judge = {key: source.pop(key, None) for key in ("evaluator", "version", "confidence")}
    return Score(
        id=row["id"],
        name=row["name"],
        value=bool(row["value"]) if row["dataType"] == "BOOLEAN" else row["value"],
        data_type=row["dataType"],
        trace_id=row.get("traceId"),
        span_id=row.get("observationId"),
        session_id=row.get("sessionId"),
        timestamp=row["timestamp"],
        explanation=row.get("comment"),
        source=source,
        **judge,
    )
