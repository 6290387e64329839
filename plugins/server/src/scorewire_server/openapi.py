"""The OpenAPI document, from which the widget and generated clients learn each type."""

from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from scorewire import Score
from scorewire_server.feedback_types import Types

Json = dict[str, Any]

_REFUSALS = {
    "401": "The token is missing, expired or invalid.",
    "403": "The token is for something else.",
    "404": "This person has no such feedback on this target.",
    "413": "The body is too large.",
    "422": "The body is invalid.",
    "429": "Too many writes. Retry-After says when to try again.",
    "503": "The database is unavailable. Retry-After says when to try again.",
}


class Problem(BaseModel):
    """Why a request was refused. `fields` maps each faulty field to its fault."""

    detail: str
    fields: dict[str, str]


class Accepted(BaseModel):
    accepted: int


class _Schemas(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        """A field of an arbitrary class is left open, so that the other types are still served."""
        return {}


def document(types: Types) -> Json:
    models: list[type[BaseModel]] = [*types.values(), Score, Problem, Accepted]
    references, definitions = models_json_schema(
        [(model, "validation") for model in models],
        by_alias=False,
        ref_template="#/components/schemas/{model}",
        schema_generator=_Schemas,
    )
    schemas = {model: schema for (model, _), schema in references.items()}

    def operation(name: str, summary: str, reply: Json, refusals: str, body: Any = None) -> Json:
        refused = {
            status: {"description": _REFUSALS[status], **_content(schemas[Problem])}
            for status in f"401 403 {refusals} 503".split()
        }
        return {
            "operationId": name,
            "summary": summary,
            "security": [{"token": []}],
            **({"requestBody": {"required": True, **_content(body)}} if body else {}),
            "responses": reply | refused,
        }

    paths: Json = {}
    for name, model in types.items():
        stored = {"200": {"description": "The feedback.", **_content(schemas[model])}}
        gone = {"204": {"description": "Withdrawn."}}
        paths[f"/v1/feedback/{quote(name)}"] = {
            "put": operation(f"give_{name}", "Give or edit", stored, "413 422 429", schemas[model]),
            "get": operation(f"get_{name}", "Read", stored, "404 422"),
            "delete": operation(f"withdraw_{name}", "Withdraw", gone, "404 429"),
        }
    accepted = {"200": {"description": "All are stored.", **_content(schemas[Accepted])}}
    batch = {"type": "array", "items": schemas[Score]}
    paths["/v1/scores"] = {
        "post": operation("record", "Store scores, all or none", accepted, "413 422", batch)
    }
    health = {"200": {"description": "It does."}, "503": {"description": _REFUSALS["503"]}}
    paths["/healthz"] = {
        "get": {
            "operationId": "health",
            "summary": "Does the database answer?",
            "responses": health,
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Scorewire", "version": version("scorewire-server")},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
            },
        },
    }


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
