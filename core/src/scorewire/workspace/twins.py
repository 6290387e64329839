"""Writing a method once, for callers with an event loop and for those without."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, get_args

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Call(NamedTuple, Generic[Result]):
    """Work whose arguments are checked, which may be awaited or else done in this thread."""

    later: Callable[[], Awaitable[Result]]
    now: Callable[[], Result]


def twins(
    method: Callable[Arguments, Call[Result]],
) -> tuple[Callable[Arguments, Coroutine[Any, Any, Result]], Callable[Arguments, Result]]:
    """`_name` as the async `name`, and as the blocking `name_sync`."""

    @wraps(method)
    async def awaited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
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
