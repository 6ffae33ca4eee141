"""A shop's agent in LangGraph, the OpenAI Agents SDK and pydantic-ai. None was written for agent-eval.

As a command: framework_agents.py FUNCTION, with the question on stdin.
"""

import functools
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
    return graph().invoke({"messages": [question]})


def remembering_graph(**options):
    from langgraph.checkpoint.memory import InMemorySaver

    return graph(checkpointer=InMemorySaver(), **options)


shared_graph = functools.cache(remembering_graph)


def langgraph_thread(question, thread_id):
    return shared_graph().invoke({"messages": [question]}, {"configurable": {"thread_id": thread_id}})


def graph_that_hides_its_work():
    from langgraph.graph import START, MessagesState, StateGraph

    inner, builder = graph(), StateGraph(MessagesState)
    builder.add_node("inner", lambda state: {"messages": inner.invoke(state)["messages"][-1:]})
    return builder.add_edge(START, "inner").compile()


def langgraph_hidden_state(question):
    return graph_that_hides_its_work().invoke({"messages": [question]})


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


async def agents_stream(question):
    from agents import Runner

    return Runner.run_streamed(sdk_agent(), question)


def agents_second_result(question):
    run(sdk_agent(), question)
    return run(sdk_agent(), "Please look")


def pydantic_agent(requires_approval=False):
    from openai import AsyncOpenAI
    from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def look_up(id: str) -> str:
        try:
            return get_order(id)
        except KeyError as error:
            raise ModelRetry("There is no such order.") from error

    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0)))
    tools = [Tool(look_up, name="get_order"), Tool(issue_refund, requires_approval=requires_approval)]
    return Agent(model, tools=tools, output_type=[str, DeferredToolRequests], system_prompt="Run the shop.")


def pydantic_result(question):
    return pydantic_agent().run_sync(question)


OBJECTS = {
    "langgraph_object": graph,
    "langgraph_remembering": remembering_graph,
    "langgraph_hiding": graph_that_hides_its_work,
    "langgraph_holding": lambda: remembering_graph(interrupt_before=["tools"]),
    "agents_object": sdk_agent,
    "agents_holding": lambda: sdk_agent(needs_approval=True),
    "agents_handing_off": lambda: sdk_agent(handoffs=[sdk_agent("billing")]),
    "pydantic_object": pydantic_agent,
    "pydantic_holding": lambda: pydantic_agent(requires_approval=True),
}


def __getattr__(name):
    """Builds an agent object when it is asked for, so that only its own framework is imported."""
    if name not in OBJECTS:
        raise AttributeError(name)
    return OBJECTS[name]()


if __name__ == "__main__":
    print("".join(globals()[sys.argv[1]](sys.stdin.read())))
