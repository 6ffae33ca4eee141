"""Runs one Python function as an agent-eval worker. Arguments: MODULE FUNCTION RESET."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import AsyncIterable, Iterator
from enum import Enum
from types import ModuleType
from typing import Any, Callable

REPLY_KEYS = {"output", "messages", "error"}
MOST_CAUSES = 10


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


def causes(error: BaseException) -> list[BaseException]:
    """The error and what lies behind it. Frameworks wrap the SDKs' errors, and task groups bundle them."""
    found = [error]
    for known in found:
        bundled = getattr(known, "exceptions", None)
        # A bundle is an outage only if nothing else went wrong in it.
        alike = isinstance(bundled, tuple) and len({type(each) for each in bundled}) == 1
        behind = bundled[0] if bundled and alike else known.__cause__
        if behind is not None and len(found) < MOST_CAUSES:
            found.append(behind)
    return found


def origin(error: BaseException) -> BaseException:
    """The first of the exceptions that led to it."""
    for _ in range(MOST_CAUSES):
        error = error.__cause__ or error.__context__ or error
    return error


def class_names(error: BaseException) -> list[str]:
    return [f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__]


def describe(error: BaseException) -> dict[str, Any]:
    """What agent-eval needs to tell an outage from a crash."""
    statuses = (getattr(error, name, None) for name in ("status_code", "code"))
    body = getattr(error, "body", None)
    return {
        "classes": class_names(error),
        "origin": class_names(origin(error)),
        "message": str(error),
        "status": next((status for status in statuses if isinstance(status, int) and 100 <= status < 600), None),
        "body": body if isinstance(body, (dict, list, str)) else None,
    }


def failure(error: BaseException) -> dict[str, Any]:
    log(error)
    return {"message": f"{type(error).__name__}: {error}", "raised": [describe(cause) for cause in causes(error)]}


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


def holds_text(value: Any, text: str) -> bool:
    if isinstance(value, dict):
        return any(holds_text(field, text) for field in value.values())
    if isinstance(value, list):
        return any(holds_text(item, text) for item in value)
    return isinstance(value, str) and text in value


def as_data(value: Any, given: str) -> Any:
    """An object of the project's own is a structured answer, unless it carries the prompt along."""
    source = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_record = hasattr(value, "model_dump") or hasattr(value, "__dataclass_fields__")
    if is_record and "-packages" not in source:
        data = json.loads(json.dumps(value, default=plain))
        if not (given and holds_text(data, given)):
            return data
    raise TypeError(f"the function returned a {type(value).__name__}; return the answer as text, or a reply")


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


async def drain(stream: AsyncIterable[Any]) -> list[Any]:
    return [piece async for piece in stream]


def joined(pieces: list[Any]) -> str:
    for piece in pieces:
        if not isinstance(piece, str):
            raise TypeError(f"the function yielded a {type(piece).__name__}; yield the answer's pieces as text")
    return "".join(pieces)


def as_answer(value: Any, given: str, call: Caller) -> Any:
    """Text or JSON. What an object prints as is never the answer, since it may hold the prompts too."""
    if value is None:
        raise TypeError("the function returned None; return the answer as text")
    if isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (dict, list, tuple)):
        return json.loads(json.dumps(value, default=lambda inner: as_inner(inner, given)))
    if isinstance(value, AsyncIterable):
        return joined(call(drain, value))
    if isinstance(value, Iterator):
        return joined(list(value))
    return as_data(value, given)


def as_inner(value: Any, given: str) -> Any:
    """Dates, ids, decimals and enums inside an answer are their text."""
    is_scalar = type(value).__module__ in ("datetime", "uuid", "decimal") or isinstance(value, (Enum, os.PathLike))
    return str(value) if is_scalar else as_data(value, given)


def as_reply(value: Any, given: str, call: Caller) -> dict[str, Any]:
    if not (isinstance(value, dict) and REPLY_KEYS & value.keys()):
        return {"output": as_answer(value, given, call)}
    if value.get("output") is None:
        return value
    return {**value, "output": as_answer(value["output"], given, call)}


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
        print(marker + json.dumps({"error": failure(error)}, default=str), file=replies, flush=True)
        sys.exit(1)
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
            reply = json.dumps(
                {**as_reply(result, request["input"], call), "id": request["id"]}, default=plain, allow_nan=False
            )
        except Exception as error:  # noqa: BLE001 - whatever the agent raises is that trial's result
            reply = json.dumps({"id": request["id"], "error": failure(error)}, default=str)
        os.chdir(home)
        print(marker + reply, file=replies, flush=True)


main()
