"""The Phoenix annotation config store."""

from typing import Any

from scorewire import InvalidValue, ScoreConfig, ScoreDataType, SinkUnavailable
from scorewire_phoenix.server import CONFIGS, is_refusal, without_nul
from scorewire_phoenix.settings import PhoenixClient

_BOOLEAN_VALUES = {"true": 1, "false": 0}  # Phoenix has no such type
_DATA_TYPES: dict[str, ScoreDataType] = {"CONTINUOUS": "NUMERIC", "CATEGORICAL": "CATEGORICAL"}


class PhoenixScoreConfigStore(PhoenixClient):
    """A project's annotation configs. Phoenix shows them to annotators, and enforces none."""

    async def names(self) -> set[str]:
        return {config.name for config in await self.configs()}

    async def configs(self) -> list[ScoreConfig]:
        path = f"{await self._server.project_path()}/annotation_configs"
        return [_as_config(row) async for row in self._server.rows(path, needs=CONFIGS)]

    async def create(self, config: ScoreConfig, /) -> None:
        """Add the config to the project. One that the server has already is not changed."""
        server = self._server
        project = await server.project_path()
        body = {"name": config.name, "description": config.description, **_definition(config)}
        reply = await server.request("POST", "/v1/annotation_configs", json=without_nul(body))
        if is_refusal(reply):
            raise InvalidValue(f"Phoenix refused {config.name!r}: {server.redact(reply.text)}")
        if reply.status == 409:
            config_id = await self._id_of(without_nul(config.name))
        elif reply.status == 200 and "data" in reply.json():
            config_id = reply.json()["data"]["id"]
        else:
            raise server.unavailable(reply, CONFIGS)
        reply = await server.request("PUT", f"{project}/annotation_configs/{config_id}")
        if reply.status not in (200, 204):
            raise server.unavailable(reply, CONFIGS)

    async def _id_of(self, name: str) -> str:
        async for config in self._server.rows("/v1/annotation_configs"):
            if config["name"] == name:
                return str(config["id"])
        raise SinkUnavailable(f"Phoenix's config {name!r} was removed meanwhile; try again")


def _as_config(row: dict[str, Any]) -> ScoreConfig:
    values = {value["label"]: value.get("score") for value in row.get("values", ())}
    data_type = _DATA_TYPES.get(row["type"], "TEXT")
    if values == _BOOLEAN_VALUES:
        data_type, values = "BOOLEAN", {}
    type_name, _, field = row["name"].partition(".")
    return ScoreConfig(
        name=row["name"],
        type_name=type_name,
        field=field,
        data_type=data_type,
        description=row.get("description"),
        minimum=row.get("lower_bound"),
        maximum=row.get("upper_bound"),
        categories=tuple(values),
    )


def _definition(config: ScoreConfig) -> dict[str, Any]:
    if config.data_type == "TEXT":
        return {"type": "FREEFORM"}
    if config.data_type == "NUMERIC":
        kind = {"type": "CONTINUOUS", "lower_bound": config.minimum, "upper_bound": config.maximum}
        return {**kind, "optimization_direction": "NONE"}
    if config.data_type == "BOOLEAN":
        values = [{"label": label, "score": score} for label, score in _BOOLEAN_VALUES.items()]
    else:
        values = [{"label": label} for label in config.categories]
    return {"type": "CATEGORICAL", "values": values, "optimization_direction": "NONE"}
