"""Counts the model calls that this process makes, to tell whether a framework's result covers them all."""

from __future__ import annotations

import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

# For each model call of this turn, whether the model was offered tools.
CALLS: list[bool] = []
CLIENTS = ("httpx", "httpx2")
MODEL_PATH = r"(?i)(/chat/completions|/responses|/v1/messages|generateContent)$"


def note(response: Any) -> Any:
    request = response.request
    if request.method == "POST" and response.is_success and re.search(MODEL_PATH, request.url.path):
        CALLS.append(bool(re.search(rb'"tools":\s*\[\s*\{', getattr(request, "_content", b""))))
    return response


def count_in(client: Any) -> None:
    send, send_async = client.Client.send, client.AsyncClient.send

    def counted(*arguments: Any, **named: Any) -> Any:
        return note(send(*arguments, **named))

    async def counted_async(*arguments: Any, **named: Any) -> Any:
        return note(await send_async(*arguments, **named))

    client.Client.send, client.AsyncClient.send = counted, counted_async


class Finder:
    """Waits for the agent to import an HTTP client, which many never do."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in CLIENTS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_count(module: Any) -> None:
            execute(module)
            if module.__name__ == name and hasattr(module, "AsyncClient"):
                count_in(module)

        spec.loader.exec_module = execute_and_count
        found: ModuleSpec = spec
        return found


def watch() -> None:
    sys.meta_path.insert(0, Finder())
