"""The feedback types that a server takes, by name."""

from collections.abc import Iterable

from pydantic import BaseModel

from scorewire import InvalidValue, feedback_types, score_configs

Types = dict[str, type[BaseModel]]


def name_of(feedback_type: type[BaseModel]) -> str:
    """The name under which `give` stores this type."""
    if isinstance(name := getattr(feedback_type, "feedback_type", None), str):
        return name
    if configs := score_configs(feedback_type):
        return configs[0].type_name
    raise InvalidValue(f"{feedback_type.__name__} has no name; derive it from scorewire.Feedback")


def by_name(types: Iterable[type[BaseModel]] | None) -> Types:
    """These types, or every registered one."""
    if types is None:
        return dict(feedback_types())
    named: Types = {}
    for each in types:
        if named.setdefault(name := name_of(each), each) is not each:
            raise InvalidValue(f"two types have the feedback name {name!r}; pass only one of them")
    return named
