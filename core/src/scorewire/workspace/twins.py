"""Writing a method once, for callers with an event loop and for those without."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial, wraps
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, cast, get_args

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Call(NamedTuple, Generic[Result]):
    """Work whose arguments are checked, which may be awaited or else done in this thread."""

    later: Callable[[], Awaitable[Result]]
    now: Callable[[], Result]


def twins(
    method: Callable[Arguments, Call[Result]],
    run_override: Callable[[Any, Callable[[], Any]], Awaitable[Any]] | None = None,
) -> tuple[Callable[Arguments, Coroutine[Any, Any, Result]], Callable[Arguments, Result]]:
    """`_name` as the async `name`, and as the blocking `name_sync`.

    With `run_override`, `name` calls whatever a subclass or a patch put in place of `name_sync`.
    """

    @wraps(method)
    async def awaited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        twin = getattr(args[0], blocking.__name__)
        if run_override and getattr(twin, "__func__", None) is not blocking:
            (bound := signature.bind(*args, **kwargs)).apply_defaults()
            return cast(
                Result, await run_override(args[0], partial(twin, *bound.args[1:], **bound.kwargs))
            )
        return await method(*args, **kwargs).later()

    @wraps(method)
    def blocking(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return method(*args, **kwargs).now()

    signature = inspect.signature(method)
    [result] = get_args(signature.return_annotation)
    for twin in (awaited, blocking):
        vars(twin)["__signature__"] = signature.replace(return_annotation=result)
    public = method.__qualname__.replace("._", ".")
    for function, name in ((awaited, public), (blocking, f"{public}_sync"), (method, public)):
        function.__qualname__, function.__name__ = name, name.rpartition(".")[2]
    return awaited, blocking
