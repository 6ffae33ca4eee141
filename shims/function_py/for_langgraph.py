"""LangGraph: a compiled graph, and the state that it returns."""

from __future__ import annotations

import contextlib
import json
from importlib import import_module
from typing import Any

from .errors import Unusable
from .turn import NOT_APPROVED, Turn, call, kinds


def check(graph: Any) -> None:
    if "messages" not in graph.channels:
        fix = "name a function that takes the input, invokes the graph and returns the answer"
        raise Unusable("the graph's state has no `messages`, so there is no telling where the input goes", fix)


def is_state(value: Any) -> bool:
    messages = value.get("messages") if isinstance(value, dict) else None
    return isinstance(messages, list) and any("langchain_core.BaseMessage" in kinds(each) for each in messages)


def spent_on(message: Any) -> tuple[str | None, int | None, int | None]:
    usage = message.usage_metadata or {}
    return message.response_metadata.get("model_name"), usage.get("input_tokens"), usage.get("output_tokens")


def listener(turn: Turn) -> Any:
    """Hears of the calls that never reach the final state: those of subgraphs, and those trimmed away."""
    base: Any = import_module("langchain_core.callbacks").BaseCallbackHandler
    running: dict[Any, dict[str, Any]] = {}

    class Listener(base):  # type: ignore[misc]
        run_inline = True

        def on_llm_end(self, response: Any, **_: Any) -> None:
            message = getattr(response.generations[0][0], "message", None)
            turn.spent.append(spent_on(message) if message else (None, None, None))
            turn.calls.extend({**asked, "made": False} for asked in getattr(message, "tool_calls", []))

        def on_tool_start(self, tool: Any, text: str, *, run_id: Any, inputs: Any = None, **more: Any) -> None:
            arguments = text if inputs is None else inputs
            waiting = [each for each in turn.calls if each["name"] == tool["name"] and not each["made"]]
            asked = [each for each in waiting if each["id"] == more.get("tool_call_id") or each["args"] == arguments]
            running[run_id] = asked[0] if asked else {"name": tool["name"]}
            running[run_id].update(args=arguments, made=True)
            if not asked:
                turn.calls.append(running[run_id])

        def on_tool_end(self, output: Any, *, run_id: Any, **_: Any) -> None:
            is_command = "langgraph.Command" in kinds(output)
            running[run_id]["result"] = None if is_command else getattr(output, "content", output)
            if getattr(output, "status", None) == "error":
                running[run_id]["error"] = str(output.content)

        def on_tool_error(self, error: BaseException, *, run_id: Any, **_: Any) -> None:
            if "langgraph.GraphInterrupt" in kinds(error):
                running[run_id]["made"] = False
            elif "langgraph.GraphBubbleUp" not in kinds(error):
                running[run_id]["error"] = f"{type(error).__name__}: {error}"

    return Listener()


def run(graph: Any, turn: Turn) -> dict[str, Any]:
    to_messages = import_module("langchain_core.messages").convert_to_messages
    config = {"configurable": {"thread_id": turn.request["session"]}, "callbacks": [listener(turn)]}
    invoke, remembers = graph.ainvoke, hasattr(graph.checkpointer, "aget_tuple")
    if remembers:
        try:
            call(graph.checkpointer.aget_tuple, config)
        except NotImplementedError:
            invoke = graph.invoke
    last = turn.kept.get("state")
    before = to_messages(last["messages"] if last else [{"content": "", **each} for each in turn.request["messages"]])
    given: Any = {"messages": before}
    if last and remembers and last.get("__interrupt__"):
        given = import_module("langgraph.types").Command(resume=answer_to(last["__interrupt__"][0].value, turn.text))
    elif last:
        held = getattr(before[-1], "tool_calls", [])
        new = [{"role": "tool", "tool_call_id": each["id"], "content": NOT_APPROVED} for each in held]
        new = to_messages([*new, {"role": "user", "content": turn.text}])
        before = before + new
        given = {"messages": new if remembers else before}
    state = turn.kept["state"] = call(invoke, given, config)
    messages = to_messages(state["messages"])
    own = [each for each in messages if not is_among(each, before)]
    return reply(state, own, turn)


def answer_to(question: Any, text: str) -> Any:
    """JSON is passed as data. LangChain's approval step takes only decisions, and words are no approval."""
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return json.loads(text)
    if isinstance(question, dict) and "action_requests" in question:
        refusal = {"type": "reject", "message": f"{NOT_APPROVED} The user said: {text}"}
        return {"decisions": [refusal for _ in question["action_requests"]]}
    return text


def is_among(message: Any, earlier: list[Any]) -> bool:
    """Only `add_messages` gives every message an id."""
    if message.id:
        return any(each.id == message.id for each in earlier)
    return any(each is message for each in earlier) or (message.type == "tool" and message in earlier)


def read(state: dict[str, Any], turn: Turn) -> dict[str, Any]:
    """The state holds the whole thread, and this turn begins after the user's words."""
    messages = import_module("langchain_core.messages").convert_to_messages(state["messages"])
    said = [at for at, each in enumerate(messages) if each.type == "human"]
    asked = [at for at in said if text_of(messages[at]) == turn.text]
    asked = asked or [at for at in said if turn.text in text_of(messages[at])]
    seen = turn.kept.get("messages", [])
    if asked and not is_among(messages[asked[-1]], seen):
        own = messages[asked[-1] + 1 :]
    else:
        own = [each for each in messages if not is_among(each, seen)]
    turn.kept["messages"] = messages
    turn.spent = [spent_on(each) for each in own if each.type == "ai"]
    # A call that an earlier turn left waiting may have run in this one.
    answered = {each.tool_call_id for each in own if each.type == "tool"}
    answered -= {asked["id"] for each in own for asked in getattr(each, "tool_calls", [])}
    resumed = [asked for each in seen for asked in getattr(each, "tool_calls", []) if asked["id"] in answered]
    turn.messages = [{"role": "assistant", "tool_calls": resumed}] if resumed else []
    return reply(state, own, turn)


def read_output(output: Any, turn: Turn) -> dict[str, Any]:
    state = dict(output.value)
    if not is_state(state):
        raise TypeError("the graph's state has no `messages`; return the answer as text")
    return read({**state, "__interrupt__": output.interrupts}, turn)


def read_message(message: Any, turn: Turn) -> dict[str, Any]:
    """One message says nothing of the calls that came before it."""
    asked = {"messages": [message], "tool_calls_partial": not turn.is_observed} if message.tool_calls else {}
    return {"output": text_of(message), **asked}


def text_of(message: Any) -> str:
    parts = [message.content] if isinstance(message.content, str) else message.content
    return "".join(part if isinstance(part, str) else part["text"] for part in parts if is_text(part))


def is_text(part: Any) -> bool:
    return isinstance(part, str) or part.get("type") == "text"


def reply(state: dict[str, Any], own: list[Any], turn: Turn) -> dict[str, Any]:
    said = [each for each in own if each.type in ("ai", "tool")]
    turn.messages += said
    if state.get("__interrupt__"):
        return turn.reply(state["__interrupt__"][0].value)
    if state.get("structured_response") is not None:
        return turn.reply(state["structured_response"])
    if not said:
        raise TypeError("the graph added no answer to `messages`; name a function that returns the answer as text")
    return turn.reply(text_of(said[-1]))
