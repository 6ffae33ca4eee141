"""The workload in workload.json, for Inspect."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, includes, mean, model_graded_qa, pattern, scorer

WORKLOAD = json.loads(Path("workload.json").read_text())


@scorer(metrics=[mean()])
def parses():
    async def score(state, _target):
        return Score(value=isinstance(json.loads(state.output.completion), dict))

    return score


@task
def orders():
    scorers = [includes(), pattern("(ORD-[0-9]+)"), parses()][: WORKLOAD["checks"]]
    judge = [model_graded_qa(model="openai-api/openai/judge")] if WORKLOAD["judged"] else []
    samples = [Sample(input=f"Refund order ORD-{n}", target=f"ORD-{n}") for n in range(WORKLOAD["cases"])]
    return Task(dataset=samples, scorer=scorers + judge, model="openai-api/openai/agent")
