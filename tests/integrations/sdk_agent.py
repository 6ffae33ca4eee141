"""Agents as their makers' packages have them written, knowing nothing of agent-eval.

Usage: sdk_agent.py KIND [stream], with the question on stdin.
"""

import asyncio
import json
import os
import sys

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def weather(city: str) -> str:
    return f"sunny in {city}"


def chat(question, stream):
    from openai import OpenAI

    completions, messages = OpenAI().chat.completions, [{"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}]
    while True:
        if stream:
            with completions.stream(
                model="m", messages=messages, tools=tools, stream_options={"include_usage": True}
            ) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = completions.create(model="m", messages=messages, tools=tools).choices[0].message
        if not message.tool_calls:
            return message.content
        call = message.tool_calls[0]
        result = weather(**json.loads(call.function.arguments))
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]


def responses(question, stream):
    from openai import OpenAI

    client, items = OpenAI(), [{"role": "user", "content": question}]
    while True:
        reply = client.responses.create(
            model="m", input=items, tools=[{"type": "function", "name": "weather", "parameters": SCHEMA}], stream=stream
        )
        reply = list(reply)[-1].response if stream else reply
        call = reply.output[0]
        if call.type != "function_call":
            return reply.output_text
        items += [
            call,
            {"type": "function_call_output", "call_id": call.call_id, "output": weather(**json.loads(call.arguments))},
        ]


def anthropic(question, stream):
    from anthropic import Anthropic

    client, messages = Anthropic(), [{"role": "user", "content": question}]
    request = {
        "model": "m",
        "max_tokens": 99,
        "messages": messages,
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
    }
    while True:
        if stream:
            with client.messages.stream(**request) as events:
                block = events.get_final_message().content[0]
        else:
            block = client.messages.create(**request).content[0]
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": weather(**block.input)}
        messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]


def framework(question, stream):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel

    agent = Agent(OpenAIChatModel("m"), tools=[weather])
    return agent.run_stream_sync(question).get_output() if stream else agent.run_sync(question).output


def mcp(question, _stream):
    from mcp import Client

    async def ask():
        async with Client(os.environ["AGENT_EVAL_MCP_URL"], mode=sys.argv[2]) as client:
            tool = (await client.list_tools()).tools[0]
            return (await client.call_tool(tool.name, {"city": question})).content[0].text

    return asyncio.run(ask())


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.stdin.read(), "stream" in sys.argv))
