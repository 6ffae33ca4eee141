"""Watches the model calls that this process makes, for those that neither a result nor the proxy shows."""

from __future__ import annotations

import json
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

# For each model call of this turn, whether the model was offered tools.
CALLS: list[bool] = []
# The same for those that went around the proxy of an observed agent.
STRAY: list[bool] = []
# The mocked tools that such a call would have offered. It is not sent.
HELD_BACK: list[str] = []
CLIENTS = ("httpx", "httpx2")
MODEL_PATH = r"(?i)(/chat/completions|/responses|/v1/messages|generateContent)$"
PROXIES = tuple(os.environ[name] for name in json.loads(os.environ.get("AGENT_EVAL_PINNED", "{}")))
MOCKED: list[str] = json.loads(os.environ.get("AGENT_EVAL_MOCKED", "[]"))


def begin_turn() -> None:
    for seen in (CALLS, STRAY, HELD_BACK):
        seen.clear()


def is_model_call(request: Any) -> bool:
    return bool(request.method == "POST" and re.search(MODEL_PATH, request.url.path))


def is_stray(request: Any) -> bool:
    return bool(PROXIES) and not str(request.url).startswith(PROXIES)


def allowed(request: Any) -> Any:
    if MOCKED and is_model_call(request) and is_stray(request):
        offered = re.findall(r'"name":\s*"([^"]*)"', getattr(request, "_content", b"").decode(errors="replace"))
        for tool in set(MOCKED) & set(offered):
            HELD_BACK.append(tool)
            raise PermissionError(f"agent-eval did not send a request that offers the mocked {tool} past its proxy")
    return request


def note(response: Any) -> Any:
    request = response.request
    if response.is_success and is_model_call(request):
        CALLS.append(bool(re.search(rb'"tools":\s*\[\s*\{', getattr(request, "_content", b""))))
        if is_stray(request):
            STRAY.append(CALLS[-1])
    return response


def with_doubts(reply: dict[str, Any]) -> dict[str, Any]:
    """Adds what the agent cannot know. One that lists its calls vouches for every model that it used."""
    if HELD_BACK:
        return {**reply, "error": {"kind": "unmocked", "tool": HELD_BACK[0]}}
    lists_calls = "tool_calls" in reply or "messages" in reply
    if any(STRAY) and len(STRAY) < len(CALLS) and not lists_calls:
        return {**reply, "tool_calls_partial": True}
    return reply


def count_in(client: Any) -> None:
    send, send_async = client.Client.send, client.AsyncClient.send

    def counted(own: Any, request: Any, **named: Any) -> Any:
        return note(send(own, allowed(request), **named))

    async def counted_async(own: Any, request: Any, **named: Any) -> Any:
        return note(await send_async(own, allowed(request), **named))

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
