"""An exception, as agent-eval and as a reader of the log need it."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any

MOST_CAUSES = 10
SHIM = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Unusable(Exception):
    """What the config names cannot be run. The arguments are the cause and the fix."""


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
    if isinstance(error, Unusable):
        return {"message": error.args[0], "help": error.args[1]}
    log(error)
    return {"message": f"{type(error).__name__}: {error}", "raised": [describe(cause) for cause in causes(error)]}


def log(error: BaseException) -> None:
    """Prints the traceback, and then the agent's own last line, which a library's frames would push out of sight."""
    start = error.__traceback__
    while start and start.tb_frame.f_code.co_filename.startswith(("<frozen", SHIM)):
        start = start.tb_next
    traceback.print_exception(type(error), error, start)
    frames = traceback.extract_tb(start)
    own = [f for f in frames if not f.filename.startswith(("<", SHIM, sys.prefix + os.sep, sys.base_prefix + os.sep))]
    if own and own[-1] is not frames[-1]:
        print(f"raised under {own[-1].filename}:{own[-1].lineno}: {own[-1].line}", file=sys.stderr)
