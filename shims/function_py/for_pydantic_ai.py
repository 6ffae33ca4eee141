"""pydantic-ai: an Agent, and the result of a run."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from .turn import NOT_APPROVED, Turn, call, kinds


def history_of(agent: Any, messages: list[dict[str, Any]]) -> list[Any]:
    """A case's own earlier messages."""
    native = import_module("pydantic_ai.messages")
    history, names = [], {}
    for message in messages:
        text, role = message.get("content"), message["role"]
        if role == "assistant":
            asked = {each["id"]: each["function"] for each in message.get("tool_calls", [])}
            names.update({id: each["name"] for id, each in asked.items()})
            calls = [native.ToolCallPart(each["name"], each["arguments"], id) for id, each in asked.items()]
            history.append(native.ModelResponse(([native.TextPart(text)] if text else []) + calls))
        elif role == "tool":
            id = message["tool_call_id"]
            history.append(native.ModelRequest([native.ToolReturnPart(names[id], text, id)]))
        else:
            part = native.UserPromptPart if role == "user" else native.SystemPromptPart
            history.append(native.ModelRequest([part(text)]))
    # An agent that is given a history leaves its system prompt out.
    prompts = call(agent.system_prompt_parts) if history and hasattr(agent, "system_prompt_parts") else []
    return [native.ModelRequest(prompts), *history] if prompts else history


def run(agent: Any, turn: Turn) -> Any:
    framework = import_module("pydantic_ai")
    last = turn.kept.get("result")
    history = last.all_messages() if last else history_of(agent, turn.request["messages"][:-1])
    if last and is_held(last.output):
        native = import_module("pydantic_ai.messages")
        held = [*last.output.approvals, *last.output.calls]
        denied = [native.ToolReturnPart(each.tool_name, NOT_APPROVED, each.tool_call_id) for each in held]
        history = [*history, native.ModelRequest(denied)]
    with framework.capture_run_messages() as messages:
        try:
            turn.kept["result"] = call(agent.run, turn.text, message_history=history)
        finally:
            turn.messages = as_chat([each for each in messages if each not in history])
    return turn.kept["result"]


def is_held(output: Any) -> bool:
    return "pydantic_ai.DeferredToolRequests" in kinds(output)


def as_part(part: Any) -> dict[str, Any] | None:
    kind = part.part_kind
    if kind == "text":
        return {"type": "text", "text": part.content}
    if kind.endswith("tool-call"):
        return {"type": "tool_use", "id": part.tool_call_id, "name": part.tool_name, "input": part.args or {}}
    if not (kind.endswith("tool-return") or (kind == "retry-prompt" and part.tool_name)):
        return None
    outcome = "failed" if kind == "retry-prompt" else getattr(part, "outcome", "success")
    content = NOT_APPROVED if outcome in ("denied", "skipped") else part.content
    is_error = outcome not in ("success", "denied", "skipped")
    return {"type": "tool_result", "tool_use_id": part.tool_call_id, "content": content, "is_error": is_error}


def as_chat(messages: list[Any]) -> list[dict[str, Any]]:
    """What the model said and the results that it got, without the prompts."""
    chat = []
    for message in messages:
        parts = [part for part in map(as_part, message.parts) if part]
        if parts:
            chat.append({"role": "assistant" if message.kind == "response" else "user", "content": parts})
    return chat


def read(result: Any, turn: Turn) -> dict[str, Any]:
    output = call(result.get_output) if hasattr(result, "get_output") else result.output
    messages = result.new_messages()
    turn.messages = as_chat(messages)
    responses = [each for each in messages if each.kind == "response"]
    turn.spent = [(each.model_name, each.usage.input_tokens, each.usage.output_tokens) for each in responses]
    usage = result.usage if hasattr(result.usage, "requests") else result.usage()
    turn.has_sub_agent = usage.requests > len(responses)
    return turn.reply("" if is_held(output) else output)
