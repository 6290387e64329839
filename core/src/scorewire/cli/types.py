"""Loading the user's feedback types from modules and files."""

import importlib
import os
import re
import sys
from collections.abc import Iterable, Sequence, Sized
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

import click
from pydantic import BaseModel

from scorewire.cli.output import Failure
from scorewire.errors import describe
from scorewire.feedback import feedback_types
from scorewire.mapping.fields import type_name_of


class TypeSource(click.types.StringParamType):
    name = "module_or_file"

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        if Path(rv).is_file():  # its path may hold spaces
            return [rv]
        return re.findall(rf"[^\s,{os.pathsep}]+", rv)


def load_types(sources: Iterable[str]) -> None:
    """Imports what `types_option` gave, so that `feedback_types()` has the types."""
    for source in sources:
        _load(source)
    _require_some(feedback_types())


def load_type(name: str, sources: Iterable[str], *, any_model: bool = False) -> type[BaseModel]:
    """By its feedback name, or else its class's name. A verdict's type may be `any_model`."""
    members = [member for source in sources for member in vars(_load(source)).values()]
    models = [m for m in members if any_model and isinstance(m, type) and issubclass(m, BaseModel)]
    known = {type_name_of(model): model for model in models if model.model_fields}
    known.update(feedback_types())
    _require_some(known)
    by_class = {model.__name__: model for model in known.values()}
    if found := known.get(name) or by_class.get(name):
        return found
    raise click.BadParameter(
        f"there is no feedback type {name!r}; --types defines {', '.join(known)}",
        param_hint="--type",
    )


def _require_some(types: Sized) -> None:
    if not types:
        raise click.UsageError(
            "no feedback type is defined; name the module or file with your subclasses of "
            "scorewire.Feedback in --types or SCOREWIRE_TYPES"
        )


def _load(source: str) -> ModuleType:
    is_file = source.endswith(".py") or os.sep in source
    if is_file and not Path(source).is_file():
        raise click.BadParameter(f"there is no file {source!r}", param_hint="--types")
    try:
        if is_file:
            return _import_file(Path(source).resolve())
        sys.path.insert(0, str(Path.cwd()))  # as `python -m` would
        return importlib.import_module(source)
    except Exception as error:
        raise Failure(f"cannot load the types in {source}: {describe(error)}") from error


def _import_file(path: Path) -> ModuleType:
    name = path.stem
    if namesake := sys.modules.get(name):
        if getattr(namesake, "__file__", None) == str(path):
            return namesake
        name = str(path)  # a file called types.py must not replace the standard module
    sys.path.append(str(path.parent))  # for the modules beside it
    loader = SourceFileLoader(name, str(path))
    module = module_from_spec(spec_from_loader(name, loader))  # type: ignore[arg-type]
    sys.modules[name] = module
    loader.exec_module(module)
    return module
