"""Every exception that Scorewire raises."""

from collections.abc import Mapping, Sequence
from itertools import islice

from pydantic import ValidationError

_REASONS_SHOWN = 3


class ScorewireError(Exception):
    """The base of Scorewire's own errors."""


class InvalidValue(ScorewireError, ValueError):
    """A value cannot become a score or an event as it is."""


class UnsupportedField(ScorewireError, TypeError):
    """A field's type is not one that is scored."""


class ScoresRejected(ScorewireError, ValueError):
    """These scores will never be accepted as they are. Nothing is claimed of the rest.

    `reasons` maps each score's id to the cause.
    """

    def __init__(self, reasons: Mapping[str, str]) -> None:
        if not isinstance(reasons, Mapping):
            raise TypeError(f'write {type(self).__name__}({{score.id: "why"}}), to name each score')
        self.reasons = dict(reasons)
        super().__init__(self.reasons)

    def __str__(self) -> str:
        shown = "; ".join(
            f"{score_id}: {reason}"
            for score_id, reason in islice(self.reasons.items(), _REASONS_SHOWN)
        )
        hidden = len(self.reasons) - _REASONS_SHOWN
        return f"scores rejected: {shown}" + (f"; and {hidden} more" if hidden > 0 else "")


class TargetsMissing(ScoresRejected):
    """The trace, span or session of these scores has not reached the backend yet."""


class SinkUnavailable(ScorewireError):
    """The backend takes nothing for now: an outage, a rate limit or a wrong key.

    `retry_after` is the number of seconds that the backend asked for, if it did.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ConfigsRefused(ScorewireError, ValueError):
    """A store refused some score configs.

    `reasons` maps their names to the cause, and `created` names those that it took.
    """

    def __init__(self, reasons: Mapping[str, str], created: Sequence[str]) -> None:
        self.reasons = dict(reasons)
        self.created = list(created)
        super().__init__(self.reasons, self.created)

    def __str__(self) -> str:
        causes = "; ".join(f"{name}: {reason}" for name, reason in self.reasons.items())
        return f"score configs refused: {causes}"


class PluginError(ScorewireError):
    """A plugin is missing, broken or ambiguous."""


class InvalidOption(PluginError, ValueError):
    """A plugin's option is unknown, missing or unusable."""


class StorageError(ScorewireError):
    """The workspace's database cannot be opened, read or written."""


class WorkspaceClosed(StorageError):
    """The workspace was used after it was closed."""


class LeaseLost(ScorewireError):
    """Another sender has taken the cursor over. The mirror deals with this itself."""


class LogWentBack(LeaseLost):
    """The database was restored under a running mirror, which deals with this itself."""


class InvalidFile(ScorewireError, ValueError):
    """A file of ratings cannot be read at all."""


class ContractViolation(ScorewireError, AssertionError):
    """A sink or a config store broke a rule of its port."""


def describe(error: BaseException) -> str:
    """An exception in one phrase. Our own messages explain themselves; others need their type."""
    if isinstance(error, ScorewireError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def first_problem(error: ValidationError) -> str:
    """Without the input, which Pydantic's own message quotes: it is people's text."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
