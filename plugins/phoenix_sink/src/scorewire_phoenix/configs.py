"""The Phoenix annotation config store."""

import json
from typing import Any

from scorewire import InvalidValue, ScoreConfig, SinkUnavailable
from scorewire_phoenix.server import PhoenixClient


class PhoenixScoreConfigStore(PhoenixClient):
    """A project's annotation configs. Phoenix shows them to annotators, and enforces none."""

    async def names(self) -> set[str]:
        project, _ = await self._projects()
        return {config["name"] for config in await self._list(f"{project}/annotation_configs")}

    async def create(self, config: ScoreConfig, /) -> None:
        """Add the config to the project. One that the server has already is not changed."""
        connection = self._connection
        project, _ = await self._projects()
        body = {"name": config.name, "description": config.description, **_definition(config)}
        reply = await connection.request(
            "POST", "/v1/annotation_configs", body=json.dumps(body).encode()
        )
        if reply.status in (400, 422):
            raise InvalidValue(f"Phoenix refused {config.name!r}: {connection.redact(reply.text)}")
        if reply.status == 409:
            config_id = await self._id_of(config.name)
        elif reply.status == 200 and "data" in reply.json():
            config_id = reply.json()["data"]["id"]
        else:
            raise connection.unavailable(reply)
        reply = await connection.request("PUT", f"{project}/annotation_configs/{config_id}")
        if reply.status not in (200, 204):
            raise connection.unavailable(reply)

    async def _id_of(self, name: str) -> str:
        for config in await self._list("/v1/annotation_configs"):
            if config["name"] == name:
                return str(config["id"])
        raise SinkUnavailable(f"Phoenix's config {name!r} was removed meanwhile; try again")


def _definition(config: ScoreConfig) -> dict[str, Any]:
    if config.data_type == "TEXT":
        return {"type": "FREEFORM"}
    if config.data_type == "NUMERIC":
        kind = {"type": "CONTINUOUS", "lower_bound": config.minimum, "upper_bound": config.maximum}
        return {**kind, "optimization_direction": "NONE"}
    if config.data_type == "BOOLEAN":  # Phoenix has no such type
        values: list[Any] = [{"label": "true", "score": 1}, {"label": "false", "score": 0}]
    else:
        values = [{"label": label} for label in config.categories]
    return {"type": "CATEGORICAL", "values": values, "optimization_direction": "NONE"}
