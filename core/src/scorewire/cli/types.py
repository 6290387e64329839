"""Loading the user's feedback types from modules and files."""

import importlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

import click

from scorewire.cli.output import Failure
from scorewire.errors import describe
from scorewire.feedback import Feedback, feedback_types


class TypeSource(click.types.StringParamType):
    name = "module_or_file"

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        if Path(rv).is_file():  # its path may hold spaces
            return [rv]
        return re.findall(rf"[^\s,{os.pathsep}]+", rv)


def load_types(sources: Iterable[str]) -> None:
    for source in sources:
        is_file = source.endswith(".py") or os.sep in source
        if is_file and not Path(source).is_file():
            raise click.BadParameter(f"there is no file {source!r}", param_hint="--types")
        try:
            if is_file:
                _import_file(Path(source).resolve())
            else:
                sys.path.insert(0, str(Path.cwd()))  # as `python -m` would
                importlib.import_module(source)
        except Exception as error:
            raise Failure(f"cannot load the types in {source}: {describe(error)}") from error
    if not feedback_types():
        raise click.UsageError(
            "no feedback type is defined; name the module or file with your subclasses of "
            "scorewire.Feedback in --types or SCOREWIRE_TYPES"
        )


def find_type(name: str) -> type[Feedback]:
    """By its feedback name, or else its class's name."""
    known = feedback_types()
    by_class = {feedback_type.__name__: feedback_type for feedback_type in known.values()}
    if found := known.get(name) or by_class.get(name):
        return found
    raise click.BadParameter(
        f"there is no feedback type {name!r}; --types defines {', '.join(known)}",
        param_hint="--type",
    )


def _import_file(path: Path) -> None:
    name = path.stem
    if namesake := sys.modules.get(name):
        if getattr(namesake, "__file__", None) == str(path):
            return
        name = str(path)  # a file called types.py must not replace the standard module
    sys.path.append(str(path.parent))  # for the modules beside it
    loader = SourceFileLoader(name, str(path))
    module = module_from_spec(spec_from_loader(name, loader))  # type: ignore[arg-type]
    sys.modules[name] = module
    loader.exec_module(module)
