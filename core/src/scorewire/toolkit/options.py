"""Building a sink from options that may be text, as they are on the command line."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from scorewire.errors import InvalidOption

Built = TypeVar("Built")

# From 3.14 reading a signature evaluates its annotations, and one may name a type that is
# imported for type checkers only.
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature


def from_options(factory: Callable[..., Built], options: Mapping[str, Any]) -> Built:
    """Call `factory(**options)`, reading each text value as its parameter's annotated type.

    Raises `InvalidOption`, which names the option but never its value: that may be a secret.
    """
    parameters = _signature(factory).parameters
    if unknown := [name for name in options if name not in parameters]:
        raise InvalidOption(
            f"{factory.__name__} has no option {', '.join(map(repr, unknown))}; "
            f"it takes {', '.join(parameters) or 'none'}"
        )
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in options:
            raise InvalidOption(f"{factory.__name__} needs the option {name!r}")
    return factory(
        **{
            name: _read(factory, parameters[name], value) if isinstance(value, str) else value
            for name, value in options.items()
        }
    )


def _read(factory: Callable[..., object], parameter: inspect.Parameter, text: str) -> Any:
    if parameter.annotation is parameter.empty:
        return text
    # One annotation at a time, since another may name a type imported for type checkers only.
    holder = SimpleNamespace(__annotations__={"option": parameter.annotation})
    try:
        annotation = get_type_hints(holder, vars(sys.modules[factory.__module__]))["option"]
        return TypeAdapter(annotation).validate_python(text)
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
    except (NameError, PydanticUserError):
        cause = "it takes a Python object, not text"
    raise InvalidOption(f"the option {parameter.name!r} is not usable: {cause}")
