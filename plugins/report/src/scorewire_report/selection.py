"""Which scores a report is about."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any

from scorewire import InvalidValue, Score, Workspace, score_configs


class Selection:
    def __init__(
        self,
        where: Mapping[str, Any],
        pair: Mapping[str, str | Collection[str]],
        names: Collection[str],
    ) -> None:
        self.where = {key: value for key, value in where.items() if value is not None}
        self.filters = {key: _as_text(value) for key, value in self.where.items()}
        self.partners = {name: _listed(judges) for name, judges in pair.items()}
        """For a name that people use, the other names under which judges score the same thing."""
        self.names = _listed(names)

    def scores(self, workspace: Workspace) -> Iterator[Score]:
        # No score has both an actor and an evaluator, so each filter is kept to its own side.
        where = dict(self.where)
        actor, evaluator, version = (where.pop(k, None) for k in ("actor", "evaluator", "version"))
        prefix = ""
        if self.partners and where.pop("type_name", None):  # a judge's may be of another type
            prefix = f"{self.filters['type_name']}."

        def is_chosen(name: str) -> bool:
            return f"{name}.".startswith(prefix) and (not self.names or name in self.names)

        partners = {p for name, others in self.partners.items() if is_chosen(name) for p in others}
        by_people: set[str] = set()
        by_judges: set[str] = set()
        for score in workspace.find_sync(**where):
            if score.evaluator is None:
                by_people.add(score.name)
                if actor in (None, score.source.get("actor")) and is_chosen(score.name):
                    yield score
            else:
                by_judges.add(score.name)
                if (
                    evaluator in (None, score.evaluator)
                    and version in (None, score.version)
                    and (score.name in partners or is_chosen(score.name))
                ):
                    yield score

        # A misspelt name would otherwise look like a judge that nobody has checked.
        _check("nobody has given a score", self.names, by_people | by_judges)
        for name, others in self.partners.items():
            _check("no person has given a score", [name], by_people)
            _check("no judge has given a score", others, by_judges)


def _as_text(value: Any) -> str:
    if isinstance(value, type):
        return next((config.type_name for config in score_configs(value)), value.__name__)
    if isinstance(value, int):  # a trace's id
        return f"{value:032x}"
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _listed(names: str | Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _check(problem: str, wanted: Collection[str], found: Collection[str]) -> None:
    for name in wanted:
        if name not in found:
            others = ", ".join(sorted(found)[:20]) or "none"
            raise InvalidValue(
                f"{problem} named {name!r} (found: {others}); check the spelling and the filters"
            )
