"""One turn of a trial, and the means to call into the agent."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import AsyncIterable
from typing import Any, Callable

from . import traffic

# The result that a call which was held for approval has in the next turn's history.
NOT_APPROVED = "Tool execution was not approved."


def kinds(value: Any) -> set[str]:
    """Its classes as `package.Class`, by which a framework is known without being imported."""
    return {f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}


@functools.cache
def loop() -> Any:
    """One event loop serves all calls, since clients bind to theirs."""
    return importlib.import_module("asyncio").new_event_loop()


def call(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """Calls a plain or an async function."""
    result = function(*arguments, **named)
    return loop().run_until_complete(result) if inspect.isawaitable(result) else result


async def drain(stream: AsyncIterable[Any]) -> list[Any]:
    return [piece async for piece in stream]


class Reply(dict[str, Any]):
    """A reply that an adapter made, and so needs no more reading."""


class Turn:
    """A request, and what an adapter has seen of the agent's work on it."""

    def __init__(self, request: dict[str, Any], kept: dict[str, Any], is_observed: bool) -> None:
        self.request = request
        self.text: str = request["input"]
        # Lasts for the trial.
        self.kept = kept
        self.is_observed = is_observed
        # In any vendor's shape.
        self.messages: list[Any] = []
        self.calls: list[dict[str, Any]] = []
        # The model, input tokens and output tokens of each model call.
        self.spent: list[tuple[str | None, int | None, int | None]] = []
        self.has_sub_agent = False

    def so_far(self) -> dict[str, Any]:
        """An act counts however the turn ended."""
        return {"messages": self.messages, "tool_calls": self.calls} if self.messages or self.calls else {}

    def reply(self, output: Any) -> dict[str, Any]:
        reply = Reply(output=output, messages=self.messages, tool_calls=self.calls)
        # A result says nothing of the models that ran before it or inside its tools. The proxy may see those.
        is_out_of_sight = not self.is_observed or any(traffic.STRAY)
        if is_out_of_sight and (self.has_sub_agent or sum(traffic.CALLS) > len(self.spent)):
            reply["tool_calls_partial"] = True
        is_whole = not self.has_sub_agent and len(traffic.CALLS) <= len(self.spent)
        if is_whole and self.spent and all(read for _, read, _ in self.spent):
            reply["usage"] = {
                "input_tokens": sum(read or 0 for _, read, _ in self.spent),
                "output_tokens": sum(written or 0 for _, _, written in self.spent),
            }
        models = {model for model, _, _ in self.spent}
        if len(models) == 1:
            reply["model"] = models.pop()
        return reply
