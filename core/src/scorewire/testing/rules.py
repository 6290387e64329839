"""Turning whatever goes wrong during a check into the rule that it breaks."""

import asyncio
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

from scorewire.errors import ContractViolation, describe

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 120
brief = _BRIEF.repr


class Finding(ContractViolation):
    """What went wrong, before `rule` has said which rule that breaks."""


@contextmanager
def rule(statement: str) -> Iterator[None]:
    """Where rules are nested, only the innermost is stated."""
    try:
        yield
    except Finding as finding:
        raise ContractViolation(f"{statement}, but {finding}") from finding.__cause__
    except ContractViolation:
        raise
    except Exception as error:
        raise ContractViolation(f"{statement}, but it raised {describe(error)}") from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise ContractViolation(f"{statement}, but it leaked a CancelledError") from error


def require(condition: object, finding: str) -> None:
    if not condition:
        raise Finding(finding)


def require_equal(found: object, expected: object, what: str) -> None:
    if found != expected:
        raise Finding(f"{what} gave {brief(found)}, not {brief(expected)}")
