"""Work that grows with the history runs in another process. In a thread it would hold up every poll."""

import os
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from anyio import from_thread, to_process

from firegoat_ci.server.settings import Settings
from firegoat_ci.server.state import Caller, State

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def prepare() -> None:
    """Call it on the API's event loop."""
    os.environ["PYTHONSAFEPATH"] = "1"  # the current folder is the user's, and must hide no module
    to_process.current_default_process_limiter().total_tokens = 2


def apart(
    function: Callable[Concatenate[Caller, Arguments], Result],
) -> Callable[Concatenate[Caller, Arguments], Result]:
    """For a service function that a request's thread calls. Its arguments and its result are pickled."""

    @wraps(function)
    def moved(caller: Caller, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not caller.state.answers_polls:
            return function(caller, *args, **kwargs)
        who = caller.state.settings.model_dump_json(), caller.org, caller.name, caller.base_url
        result: Result = from_thread.run(to_process.run_sync, partial(_call, moved, who, *args, **kwargs))
        return result

    return moved


def _call(function: Callable[..., Any], who: tuple[str, int, str, str], /, *args: Any, **kwargs: Any) -> Any:
    return function(Caller(_state(who[0]), *who[1:]), *args, **kwargs)


@cache
def _state(settings: str) -> State:
    return State(Settings.model_validate_json(settings), os.environ)
