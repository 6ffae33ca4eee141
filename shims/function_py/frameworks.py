"""Finds the adapter for an agent object or a result. An adapter imports its framework only once it is called."""

from __future__ import annotations

import functools
from typing import Any, Callable

from . import for_adk, for_agents_sdk, for_langgraph, for_pydantic_ai
from .turn import Turn, kinds

RUNNERS: dict[str, Callable[[Any, Turn], Any]] = {
    "agents.Agent": for_agents_sdk.run,
    "pydantic_ai.AbstractAgent": for_pydantic_ai.run,
    "google.BaseAgent": for_adk.run,
    "google.Runner": for_adk.run,
}
READERS: dict[str, Callable[[Any, Turn], dict[str, Any]]] = {
    "agents.RunResultBase": for_agents_sdk.read,
    "pydantic_ai.AgentRunResult": for_pydantic_ai.read,
    "pydantic_ai.StreamedRunResult": for_pydantic_ai.read,
    "pydantic_ai.StreamedRunResultSync": for_pydantic_ai.read,
    "langgraph.GraphOutput": for_langgraph.read_output,
    "langchain_core.AIMessage": for_langgraph.read_message,
}


def runner_of(agent: Any) -> Callable[[Turn], Any] | None:
    if "langgraph.Pregel" in kinds(getattr(agent, "bound", agent)):
        for_langgraph.check(agent)
        return functools.partial(for_langgraph.run, agent)
    return next((functools.partial(RUNNERS[kind], agent) for kind in kinds(agent) & RUNNERS.keys()), None)


def read(result: Any, turn: Turn) -> dict[str, Any] | None:
    if for_langgraph.is_state(result):
        return for_langgraph.read(result, turn)
    return next((READERS[kind](result, turn) for kind in kinds(result) & READERS.keys()), None)
