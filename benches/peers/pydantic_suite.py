"""The workload in workload.json, for pydantic-evals. It stores nothing, where the others write every trial."""

import json
import re
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, Evaluator, LLMJudge

workload = json.loads(Path("workload.json").read_text())
agent = Agent(OpenAIChatModel("agent"))


class WellFormed(Evaluator):
    async def evaluate(self, ctx):
        return {"pattern": bool(re.search("ORD-[0-9]+", ctx.output)), "json": isinstance(json.loads(ctx.output), dict)}


async def reply(text):
    result = await agent.run(text)
    return result.output


shared = [WellFormed()] if workload["checks"] > 1 else []
if workload["judged"]:
    shared.append(LLMJudge("The reply confirms the order.", model=OpenAIChatModel("judge")))
cases = [Case(inputs=f"Refund order ORD-{n}", evaluators=[Contains(f"ORD-{n}")]) for n in range(workload["cases"])]
dataset = Dataset(name="orders", cases=cases, evaluators=shared)
dataset.evaluate_sync(
    reply, repeat=workload["trials"], max_concurrency=workload["concurrency"], progress=False
).assert_passed()
