"""Google ADK: an agent or a Runner, whose session keeps the history."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from .turn import Turn, call

USER = "user"


async def open_session(agent: Any, turn: Turn) -> Any:
    runner = agent if hasattr(agent, "session_service") else import_module("google.adk.runners").InMemoryRunner(agent)
    sessions = runner.session_service
    session = await sessions.create_session(app_name=runner.app_name, user_id=USER, session_id=turn.request["session"])
    for message in turn.request["messages"][:-1]:
        if message["role"] not in ("user", "assistant") or message.get("tool_calls"):
            raise TypeError("an ADK agent can be given only the user's and its own earlier words; use `turns`")
        author, role = (USER, "user") if message["role"] == "user" else (runner.agent.name, "model")
        content = {"role": role, "parts": [{"text": message["content"]}]}
        await sessions.append_event(session, import_module("google.adk.events").Event(author=author, content=content))
    return runner


async def converse(agent: Any, turn: Turn) -> dict[str, Any]:
    runner = turn.kept["runner"] = turn.kept.get("runner") or await open_session(agent, turn)
    said = import_module("google.genai.types").Content(role="user", parts=[{"text": turn.text}])
    answer, error = "", None
    async for event in runner.run_async(user_id=USER, session_id=turn.request["session"], new_message=said):
        if event.error_code and not event.content:
            error = f"{event.error_code}: {event.error_message}"
        if event.partial or not event.content:
            continue
        error = None
        turn.messages.append(event.content.model_dump(mode="json", exclude_none=True))
        if usage := event.usage_metadata:
            written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
            turn.spent.append((event.model_version, usage.prompt_token_count, written))
        if event.is_final_response():
            answer = "".join(part.text or "" for part in event.content.parts or [] if not part.thought) or answer
    if error:
        raise RuntimeError(error)
    tools = getattr(runner.agent, "tools", [])
    called = {part.get("function_call", {}).get("name") for each in turn.messages for part in each.get("parts", [])}
    turn.has_sub_agent = any(hasattr(tool, "agent") and tool.name in called for tool in tools)
    return turn.reply(answer)


def run(agent: Any, turn: Turn) -> Any:
    return call(converse, agent, turn)
