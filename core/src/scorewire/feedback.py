"""Feedback types, their registry, and keeping a backend's score configs in step with them."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from scorewire.errors import ConfigsRefused, InvalidValue, describe
from scorewire.mapping.checks import checked_name
from scorewire.mapping.configs import ScoreConfig, scale_of, score_configs
from scorewire.mapping.fields import snake_case_name
from scorewire.ports import ScoreConfigStore

logger = logging.getLogger("scorewire.configs")

_registry: dict[str, type["Feedback"]] = {}


class Feedback(BaseModel):
    """The base of the judgements that people give.

    A subclass registers under its name in snake case, or under `name=`; `abstract=True` skips
    that. The name is part of each score's name and id, so keep it when renaming the class.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    feedback_type: ClassVar[str]

    def __init_subclass__(
        cls, *, name: str | None = None, abstract: bool = False, **kwargs: Any
    ) -> None:
        super().__init_subclass__(**kwargs)

    @classmethod
    def __pydantic_init_subclass__(
        cls, *, name: str | None = None, abstract: bool = False, **kwargs: Any
    ) -> None:
        # Unlike __init_subclass__, this runs only once the class has proved to be valid.
        super().__pydantic_init_subclass__(**kwargs)
        is_parametrised = cls.__pydantic_generic_metadata__["origin"] is not None
        if not abstract and not is_parametrised:
            _register(cls, snake_case_name(cls) if name is None else checked_name(name, "name"))


# Deferring keeps `import scorewire` quick. A subclass is built at once, so its mistakes show early.
del Feedback.model_config["defer_build"]


def _register(feedback_type: type[Feedback], name: str) -> None:
    holder = _registry.get(name, feedback_type)
    if not _may_replace(holder, feedback_type):
        raise InvalidValue(
            f"{_full_name(holder)} already has the feedback name {name!r}; "
            f'write class {feedback_type.__name__}(Feedback, name="...") to choose another'
        )
    feedback_type.feedback_type = name
    _registry[name] = feedback_type


def _may_replace(holder: type[Feedback], rival: type[Feedback]) -> bool:
    """A notebook defines the same class again and again, and each test may define its own."""
    if any("<locals>" in cls.__qualname__ for cls in (holder, rival)):
        return holder.__name__ == rival.__name__
    return _full_name(holder) == _full_name(rival)


def _full_name(feedback_type: type[Feedback]) -> str:
    # multiprocessing imports the main module a second time, under another name.
    module = feedback_type.__module__.replace("__mp_main__", "__main__")
    return f"{module}.{feedback_type.__qualname__}"


def feedback_types() -> Mapping[str, type[Feedback]]:
    """Every registered feedback type by name, read-only."""
    return MappingProxyType(_registry)


async def sync_score_configs(
    store: ScoreConfigStore, types: Iterable[type[BaseModel] | ScoreConfig] | None = None
) -> list[str]:
    """Create the configs that the store lacks by name, and return their names in order.

    `types` defaults to every registered feedback type. An existing config is never changed; one
    that differs is logged as a warning, if the store can tell. If the store refuses some, the
    rest are still created and `ConfigsRefused` is raised.
    """
    created, refused, different = await synchronise(store, types)
    for name, difference in different.items():
        logger.warning("the score config %s is left as it is, but %s", name, difference)
    if refused:
        raise ConfigsRefused(refused, created)
    return created


class Synchronised(NamedTuple):
    created: list[str]
    refused: dict[str, str]
    different: dict[str, str]


async def synchronise(
    store: ScoreConfigStore, types: Iterable[type[BaseModel] | ScoreConfig] | None = None
) -> Synchronised:
    wanted = list(_configs(_registry.values() if types is None else types))
    seen = set(await store.names())
    existing = [config for config in wanted if config.name in seen]
    created, refused = [], {}
    for config in wanted:
        if config.name in seen:
            continue
        seen.add(config.name)
        try:
            await store.create(config)
        except ValueError as error:
            refused[config.name] = str(error)
        else:
            created.append(config.name)
    return Synchronised(created, refused, await _differences(store, existing))


async def _differences(store: ScoreConfigStore, wanted: list[ScoreConfig]) -> dict[str, str]:
    list_configs = getattr(store, "configs", None)
    if not (wanted and callable(list_configs)):
        return {}
    held: dict[str, list[str]] = {}  # a backend may keep several under one name
    try:
        for config in await list_configs():
            held.setdefault(config.name, []).append(scale_of(config))
    except Exception as error:  # what was created must still be reported
        logger.warning("the store's score configs cannot be compared: %s", describe(error))
        return {}
    return {
        config.name: f"the store has {held[config.name][0]}, and the type has {scale_of(config)}"
        for config in wanted
        if config.name in held and scale_of(config) not in held[config.name]
    }


def _configs(types: Iterable[type[BaseModel] | ScoreConfig]) -> Iterator[ScoreConfig]:
    for item in types:
        if isinstance(item, type):
            yield from score_configs(item)
        else:
            yield item
