"""Turning whatever goes wrong during a check into the rule that it breaks."""

import asyncio
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

from scorewire.errors import ContractViolation, describe

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 120
brief = _BRIEF.repr


@contextmanager
def rule(statement: str) -> Iterator[None]:
    try:
        yield
    except ContractViolation as finding:
        raise ContractViolation(f"{statement}, but {finding}") from finding.__cause__
    except Exception as error:
        raise ContractViolation(f"{statement}, but it raised {describe(error)}") from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise ContractViolation(f"{statement}, but it leaked a CancelledError") from error


def require(condition: object, finding: str) -> None:
    if not condition:
        raise ContractViolation(finding)


def require_equal(found: object, expected: object, what: str) -> None:
    if found != expected:
        raise ContractViolation(f"{what} gave {brief(found)}, not {brief(expected)}")
