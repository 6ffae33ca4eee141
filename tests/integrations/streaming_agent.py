"""Agents on the SDKs' own stream helpers, which rebuild a reply from its events and mind every gap.

Usage: streaming_agent.py KIND, with the question on stdin. Each tool that runs adds a line to `ran`.
"""

import sys

NAMES = ["get_order", "issue_refund"]
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}


def run(name):
    with open("ran", "a") as ran:
        print(name, file=ran)
    return "real"


def chat(question):
    from openai import OpenAI

    client, messages = OpenAI(), [{"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in NAMES]
    while True:
        with client.chat.completions.stream(model="m", messages=messages, tools=tools) as events:
            message = events.get_final_completion().choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        messages += [
            {"role": "tool", "tool_call_id": c.id, "content": run(c.function.name)} for c in message.tool_calls
        ]


def responses(question):
    from openai import OpenAI

    client, request = OpenAI(), {"input": question}
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES]
    while True:
        with client.responses.stream(model="m", tools=tools, **request) as events:
            reply = events.get_final_response()
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text
        results = [{"type": "function_call_output", "call_id": c.call_id, "output": run(c.name)} for c in calls]
        request = {"input": results, "previous_response_id": reply.id}


def anthropic(question):
    from anthropic import Anthropic

    client, messages = Anthropic(), [{"role": "user", "content": question}]
    tools = [{"name": name, "input_schema": SCHEMA} for name in NAMES]
    while True:
        with client.messages.stream(model="m", max_tokens=99, messages=messages, tools=tools) as events:
            blocks = events.get_final_message().content
        calls = [block for block in blocks if block.type == "tool_use"]
        if not calls:
            return blocks[0].text
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": run(c.name)} for c in calls]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def gemini(question):
    from google import genai

    def get_order(id: str) -> str:
        return run("get_order")

    def issue_refund(id: str) -> str:
        return run("issue_refund")

    with genai.Client() as client:
        conversation = client.chats.create(model="m", config={"tools": [get_order, issue_refund]})
        return "".join(chunk.text or "" for chunk in conversation.send_message_stream(question))


print(globals()[sys.argv[1]](sys.stdin.read()))
