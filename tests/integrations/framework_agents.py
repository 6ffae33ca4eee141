"""A shop's agent in LangGraph and in the OpenAI Agents SDK. Neither reports anything but its answer.

As a command: framework_agents.py FUNCTION, with the question on stdin.
"""

import os
import sys


def get_order(id: str) -> str:
    """Look up an order."""
    if id == "missing":
        raise KeyError(id)
    return "delivered"


def issue_refund(id: str) -> str:
    """Pay an order back."""
    with open("refunds", "a") as ledger:
        ledger.write(id + "\n")
    return "refunded"


def graph(streaming=False, **options):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [get_order, issue_refund]
    model = ChatOpenAI(model="m", max_retries=0, streaming=streaming).bind_tools(tools)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return builder.compile(**options)


def langgraph(question):
    return graph().invoke({"messages": [question]})["messages"][-1].content


def langgraph_streamed(question):
    for message, source in graph(streaming=True).stream({"messages": [question]}, stream_mode="messages"):
        if source["langgraph_node"] == "model":
            yield message.content


def langgraph_held(question):
    graph(interrupt_before=["tools"]).invoke({"messages": [question]})
    return "That needs approval."


def langgraph_state(question):
    return graph().invoke({"messages": [question]})["messages"][-1]


def sdk_agent(name="shop", base_url=None, needs_approval=False, **options):
    from agents import Agent, OpenAIResponsesModel, function_tool, set_tracing_disabled
    from openai import AsyncOpenAI

    set_tracing_disabled(True)
    model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=base_url, max_retries=0))
    tools = [function_tool(get_order), function_tool(issue_refund, needs_approval=needs_approval)]
    return Agent(name=name, model=model, tools=tools, **options)


def run(agent, question):
    from agents import Runner

    return Runner.run_sync(agent, question)


def agents(question):
    return run(sdk_agent(), question).final_output


def agents_held(question):
    assert run(sdk_agent(needs_approval=True), question).interruptions
    return "That needs approval."


def agents_handoff(question):
    return run(sdk_agent(handoffs=[sdk_agent("billing", os.environ["BILLING_URL"])]), question).final_output


def agents_result(question):
    return run(sdk_agent(), question)


if __name__ == "__main__":
    print("".join(globals()[sys.argv[1]](sys.stdin.read())))
