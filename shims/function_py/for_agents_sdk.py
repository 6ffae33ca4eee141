"""The OpenAI Agents SDK: an Agent, and the result of a run."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from .turn import NOT_APPROVED, Turn, call, drain


def items_of(message: dict[str, Any]) -> list[dict[str, Any]]:
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    said = [{"role": message["role"], "content": message["content"]}] if message.get("content") else []
    asked = message.get("tool_calls", [])
    return said + [{"type": "function_call", "call_id": each["id"], **each["function"]} for each in asked]


def run(agent: Any, turn: Turn) -> Any:
    sdk: Any = import_module("agents")

    class Hooks(sdk.RunHooks):  # type: ignore[misc]
        async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
            turn.messages += response.output

    last = turn.kept.get("result")
    if last:
        agent, given = last.last_agent, last.to_input_list()
        answered = {each.get("call_id") for each in given if each.get("type") == "function_call_output"}
        held = [each for each in given if each.get("type") == "function_call" and each["call_id"] not in answered]
        given += [{"type": "function_call_output", "call_id": each["call_id"], "output": NOT_APPROVED} for each in held]
        given.append({"role": "user", "content": turn.text})
    else:
        given = [item for message in turn.request["messages"] for item in items_of(message)]
    turn.kept["result"] = call(sdk.Runner.run, agent, given, hooks=Hooks())
    return turn.kept["result"]


def read(result: Any, turn: Turn) -> dict[str, Any]:
    try:
        if hasattr(result, "stream_events") and not result.is_complete:
            call(drain, result.stream_events())
        elif getattr(result, "_stored_exception", None):
            raise result._stored_exception
    finally:
        # An approval repeats its call.
        items = [item for item in result.new_items if item.type != "tool_approval_item"]
        turn.messages = [item.raw_item for item in items]
    models = {getattr(item.agent.model, "model", item.agent.model) for item in items if item.agent}
    model = models.pop() if len(models) == 1 else None
    model = model if isinstance(model, str) else None
    turn.spent = [(model, each.usage.input_tokens, each.usage.output_tokens) for each in result.raw_responses]
    origins = [getattr(item, "tool_origin", None) for item in items]
    turn.has_sub_agent = any(origin and origin.type == "agent_as_tool" for origin in origins)
    if result.final_output is None and not getattr(result, "interruptions", None):
        raise TypeError("the run ended with no final output")
    return turn.reply("" if result.final_output is None else result.final_output)
