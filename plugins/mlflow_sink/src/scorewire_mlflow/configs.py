"""The MLflow label schema store."""

from scorewire import InvalidValue, ScoreConfig, ScoreDataType
from scorewire_mlflow.assessments import Json
from scorewire_mlflow.server import API, MlflowClient, error_code, is_refusal

_SCHEMAS = f"{API}/label-schemas"
_DEFAULT_EXPERIMENT = "0"
_LONGEST_INSTRUCTION = 1000
_DATA_TYPES: dict[str, ScoreDataType] = {
    "numeric": "NUMERIC",
    "pass_fail": "BOOLEAN",
    "categorical": "CATEGORICAL",
    "text": "TEXT",
}


class MlflowScoreConfigStore(MlflowClient):
    """An experiment's label schemas. MLflow shows them to reviewers, and enforces none."""

    _oldest_server = "3.14"

    async def names(self) -> set[str]:
        return {config.name for config in await self.configs()}

    async def configs(self) -> list[ScoreConfig]:
        params = {"experiment_id": await self._experiment()}
        schemas = self._list(f"{_SCHEMAS}/list", "label_schemas", params, patient=True)
        return [_config(schema) async for schema in schemas]

    async def create(self, config: ScoreConfig, /) -> None:
        """Add a schema. One that the experiment has already is not changed."""
        schema = {
            "experiment_id": await self._experiment(),
            "name": config.name.replace("\0", ""),
            "type": "FEEDBACK",
            "input": _input(config),
            "enable_comment": config.data_type != "TEXT",
        }
        if config.description:
            schema["instruction"] = config.description.replace("\0", "")[:_LONGEST_INSTRUCTION]
        reply = await self._http.request("POST", f"{_SCHEMAS}/create", json=schema)
        if is_refusal(reply):
            raise InvalidValue(f"MLflow refused {config.name!r}: {self._words(reply)}")
        if "label_schema" not in reply.json() and error_code(reply) != "RESOURCE_ALREADY_EXISTS":
            raise self._unavailable(reply)

    async def _experiment(self) -> str:
        named = await self._named_experiment()
        return str(named["experiment_id"]) if named else _DEFAULT_EXPERIMENT


def _input(config: ScoreConfig) -> Json:
    if config.data_type == "BOOLEAN":
        return {"pass_fail": {"positive_label": "true", "negative_label": "false"}}
    if config.data_type == "CATEGORICAL":
        return {"categorical": {"options": config.categories}}
    if config.data_type == "TEXT":
        return {"text": {}}
    bounds = {"min_value": config.minimum, "max_value": config.maximum}
    return {"numeric": {name: bound for name, bound in bounds.items() if bound is not None}}


def _config(schema: Json) -> ScoreConfig:
    kind, details = (schema.get("input") or {"text": {}}).popitem()
    type_name, _, field = schema["name"].partition(".")
    return ScoreConfig(
        name=schema["name"],
        type_name=type_name,
        field=field,
        data_type=_DATA_TYPES.get(kind, "TEXT"),
        description=schema.get("instruction") or None,
        minimum=details.get("min_value"),
        maximum=details.get("max_value"),
        categories=tuple(details.get("options", ())),
    )
