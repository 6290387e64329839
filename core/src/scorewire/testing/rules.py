"""Turning whatever goes wrong during a check into the rule that it breaks."""

from collections.abc import Iterator
from contextlib import contextmanager

from scorewire.errors import ContractViolation, describe


@contextmanager
def rule(statement: str) -> Iterator[None]:
    try:
        yield
    except ContractViolation as finding:
        raise ContractViolation(f"{statement}, but {finding}") from None
    except Exception as error:
        raise ContractViolation(f"{statement}, but it raised {describe(error)}") from error


def require(condition: object, finding: str) -> None:
    if not condition:
        raise ContractViolation(finding)
