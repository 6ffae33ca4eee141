"""Runs one Python function as an agent-eval worker. Arguments: MODULE FUNCTION RESET."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import os
import sys
import traceback
from types import ModuleType
from typing import Any, Callable

UNAVAILABLE = 75
REPLY_KEYS = {"output", "messages", "error"}
# The openai and anthropic packages share these names, so neither needs importing here.
OUTAGES = {"RateLimitError", "APIConnectionError", "InternalServerError", "OverloadedError", "RequestTimeoutError"}
REFUSALS = {"AuthenticationError", "PermissionDeniedError", "PaymentRequiredError"}
# An error in the middle of a stream has a general class, and only its type tells.
OUTAGE_TYPES = ("overloaded_error", "api_error", "rate_limit_error", "server_error")
# A missing key, as on a fork's pull request, says nothing about the agent either.
NO_KEY = (
    "Missing credentials. Please pass",
    "api_key client option must be set",
    "Could not resolve authentication method",
)


def load(name: str) -> ModuleType:
    if not name.endswith(".py"):
        return importlib.import_module(name)
    path = os.path.abspath(name)
    sys.path.insert(0, os.path.dirname(path))
    spec = importlib.util.spec_from_file_location(os.path.basename(path)[:-3], path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def is_outage(error: BaseException | None) -> bool:
    """Frameworks wrap the SDKs' errors, so the causes count too."""
    for _ in range(10):
        if error is None:
            break
        names = {kind.__name__ for kind in type(error).__mro__}
        if any(words in str(error) for words in NO_KEY):
            return True
        if names & OUTAGES or (
            "APIError" in names and (names & REFUSALS or getattr(error, "type", "") in OUTAGE_TYPES)
        ):
            return True
        error = error.__cause__
    return False


def log(error: BaseException) -> None:
    """Prints the traceback, and then the agent's own last line, which a library's frames would push out of sight."""
    traceback.print_exception(type(error), error, error.__traceback__)
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not f.filename.startswith(("<", sys.prefix + os.sep, sys.base_prefix + os.sep))]
    if own and own[-1] is not frames[-1]:
        print(f"raised under {own[-1].filename}:{own[-1].lineno}: {own[-1].line}", file=sys.stderr)


def plain(value: Any) -> Any:
    """Makes SDK messages and dataclasses fit for JSON."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return str(value)


def as_reply(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and REPLY_KEYS & value.keys():
        return value
    if value is None:
        raise TypeError("the function returned None; return the answer as text")
    return {"output": value}


class Caller:
    """Calls plain and async functions. One event loop serves all, since clients bind to theirs."""

    loop: Any = None

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        if not inspect.isawaitable(result):
            return result
        if self.loop is None:
            self.loop = importlib.import_module("asyncio").new_event_loop()
        return self.loop.run_until_complete(result)


def main() -> None:
    # The protocol gets descriptors of its own, out of reach of prints, input() and child processes.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    marker, home = os.environ.pop("AGENT_EVAL_MARKER"), os.getcwd()
    module_name, function_name, reset_name = sys.argv[1:]
    sys.argv, sys.path[0] = [module_name], home

    try:
        module = load(module_name)
        function = getattr(module, function_name)
        reset = getattr(module, reset_name) if reset_name else None
    except Exception as error:  # noqa: BLE001 - whatever the import raises is the trial's result
        log(error)
        sys.exit(UNAVAILABLE if is_outage(error) else 1)
    parameters = inspect.signature(function).parameters.values()
    takes = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
    call = Caller()
    print(marker + "{}", file=replies, flush=True)

    for line in requests:
        request = json.loads(line)
        try:
            os.chdir(request.get("workspace", home))
            if reset and request["turn"] == 1:
                call(reset)
            result = call(function, *(request["input"], request)[: max(takes, 1)])
            reply = json.dumps({**as_reply(result), "id": request["id"]}, default=plain, allow_nan=False)
        except Exception as error:  # noqa: BLE001 - whatever the agent raises is that trial's result
            log(error)
            kind = "unavailable" if is_outage(error) else "crashed"
            failure = {"kind": kind, "message": f"{type(error).__name__}: {error}"}
            reply = json.dumps({"id": request["id"], "error": failure})
        os.chdir(home)
        print(marker + reply, file=replies, flush=True)


main()
