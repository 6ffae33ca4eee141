"""Measures the figures of docs/performance.md.

Usage: python3 benches/speed.py [--peers] [NAME...], after `cargo build --release`. Linux only.

With --peers, promptfoo, inspect and a python3 that has pydantic-evals must be on the PATH. Run that in
a network namespace with only loopback, since promptfoo posts an event even with its telemetry off.
"""

from __future__ import annotations

import asyncio
import json
import multiprocessing
import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
BINARY = os.environ.get("AGENT_EVAL_BIN", str(HERE.parent / "target/release/agent-eval"))


class Mock(asyncio.Protocol):
    """A chat model and an agent endpoint. A path of /DELAY_MS/REPLY_BYTES/… sets how it answers."""

    calls: Any

    def connection_made(self, transport: Any) -> None:
        self.transport, self.buffer = transport, b""

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, complete, body = self.buffer.partition(b"\r\n\r\n")
        if not complete or len(body) < int(head.lower().split(b"content-length:")[1].split()[0]):
            return
        self.buffer = b""
        Mock.calls.value += 1
        _, delay, size, kind = head.split()[1].decode().split("/", 3)
        reply = json.dumps(answer(json.loads(body), kind, int(size))).encode()
        whole = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (
            len(reply),
            reply,
        )
        if delay == "0":
            self.transport.write(whole)
        else:
            asyncio.get_running_loop().call_later(int(delay) / 1000, self.transport.write, whole)


def answer(request: dict[str, Any], kind: str, size: int) -> dict[str, Any]:
    asked = str(request["messages"][-1]["content"])
    text = json.dumps({"echo": asked[:200], "more": ("lorem ipsum " * size)[:size]})
    if kind == "agent":
        return {"output": text, "tool_calls": []}
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if request["model"] == "judge":
        verdict = json.dumps({"reason": "fine", "pass": True, "score": 1})
        message["content"] = "GRADE: C" if "GRADE" in asked else verdict
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        function = {
            "name": request["tools"][0]["function"]["name"],
            "arguments": '{"reason": "fine", "pass": true, "score": 1}',
        }
        message = {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "type": "function", "function": function}],
        }
    usage = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [choice],
        "usage": usage,
    }


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        await (await asyncio.get_running_loop().create_server(Mock, sock=listener, backlog=8192)).serve_forever()

    asyncio.run(forever())


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.wall:.3f} s | {self.cpu:.3f} s | {self.mebibytes:.0f} MiB"


def measure(folder: Path, words: list[str], runs: int = 3, fresh: str = "", **environment: str) -> Cost:
    """The median of each figure. GNU time reports the memory, because a child of Python inherits Python's peak."""
    costs = []
    for _ in range(runs):
        if fresh:
            subprocess.run(["rm", "-rf", fresh], cwd=folder, check=True)
        with open(folder / "log", "w+b") as log:
            started = time.perf_counter()
            timed = ["/usr/bin/time", "-o", "peak", "-f", "%M", *words]
            child = subprocess.Popen(timed, cwd=folder, stdout=log, stderr=log, env={**os.environ, **environment})
            _, status, usage = os.wait4(child.pid, 0)
            wall = time.perf_counter() - started
        if status:
            sys.exit(f"{words} failed:\n{(folder / 'log').read_text()[-2000:]}")
        costs.append(Cost(wall, usage.ru_utime + usage.ru_stime, int((folder / "peak").read_text()) / 1024))
    return Cost(*map(statistics.median, zip(*costs)))


def ours(folder: Path, arguments: str, runs: int = 3, fresh: str = "") -> Cost:
    return measure(folder, [BINARY, *arguments.split()], runs, fresh)


def suite(agent: Any, cases: int, checks: int = 3, **config: Any) -> Path:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    (folder / "cases").mkdir()
    (folder / "agent-eval.yaml").write_text(json.dumps({"agent": agent, **config}))
    rubric = "  rubric: Does the reply confirm the order?\n" if "judge" in config else ""
    with open(folder / "cases/all.yaml", "w") as file:
        for n in range(cases):
            listed = "".join(
                f"    - {check}\n" for check in [f"contains: ORD-{n}", "regex: ORD-[0-9]+", "is_json: true"][:checks]
            )
            file.write(f"- id: case-{n}\n  input: Refund order ORD-{n}\n  checks:\n{listed}{rubric}")
    return folder


def model(name: str, delay: int = 0, size: int = 0) -> dict[str, str]:
    return {"model": name, "base_url": f"{URL}/{delay}/{size}/v1"}


def peer(name: str, cases: int, trials: int, concurrency: int, checks: int, delay: int) -> Cost:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    settings = {"cases": cases, "trials": trials, "concurrency": concurrency, "checks": checks, "judged": delay > 0}
    (folder / "workload.json").write_text(json.dumps(settings))
    shutil.copytree(HERE / "peers", folder, dirs_exist_ok=True)
    commands = {
        "promptfoo": f"promptfoo eval -c promptfoo.cjs --repeat {trials} -j {concurrency} --no-cache --no-table --no-share --no-progress-bar",
        "Inspect": f"inspect eval inspect_task.py --epochs {trials} --max-connections {concurrency} --max-samples {concurrency} --display none --no-log-realtime --ctl-server false",
        "pydantic-evals": "python3 pydantic_suite.py",
    }
    quiet = dict.fromkeys(
        ["PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE", "PYDANTIC_AI_NO_VERSION_CHECK"], "1"
    )
    state = dict.fromkeys(["PROMPTFOO_CONFIG_DIR", "XDG_DATA_HOME"], str(folder / "state"))
    runs = 3 if cases == 1 else 1
    return measure(
        folder,
        commands[name].split(),
        runs,
        OPENAI_BASE_URL=f"{URL}/{delay}/0/v1",
        OPENAI_API_KEY="mock",
        **quiet,
        **state,
    )


Rows = Iterator[tuple[str, Any]]


def side_by_side() -> Rows:
    workloads = {
        "start-up": (1, 1, 1, 1, 0),
        "overhead": (200, 5, 64, 3, 0),
        "scale": (2000, 5, 64, 3, 0),
        "judged": (200, 5, 256, 3, 200),
    }
    for label, (cases, trials, concurrency, checks, delay) in workloads.items():
        folder = suite(
            {"model": model("agent", delay)}, cases, checks, **({"judge": model("judge", delay)} if delay else {})
        )
        yield f"{label}, agent-eval", ours(folder, f"run --trials {trials} -j {concurrency}", 5, ".agent-eval")
        for name in ["promptfoo", "Inspect", "pydantic-evals"] if "--peers" in sys.argv else []:
            Mock.calls.value = 0
            cost = peer(name, cases, trials, concurrency, checks, delay)
            assert Mock.calls.value == (3 if cases == 1 else cases * trials * (2 if delay else 1)), Mock.calls.value
            yield f"{label}, {name}", cost


def large() -> Rows:
    folder = suite({"model": model("agent")}, 2000)
    yield "100,000 trials", ours(folder, "run --trials 50 -j 64", 1)
    yield "`regrade` of those", ours(folder, "regrade")
    yield "`report` of those", ours(folder, "report")
    yield "`show CASE` of those", ours(folder, "show case-7")
    yield "`diff` of two of those", ours(folder, "diff")
    yield (
        "5,000 trials of 100 kB",
        ours(suite({"model": model("agent", size=100_000)}, 1000), "run --trials 5 -j 64", 1),
    )
    yield (
        "5,000 trials at once against a 2 s endpoint",
        ours(suite({"http": f"{URL}/2000/0/agent"}, 1000), "run --trials 5 -j 5000"),
    )
    yield "`validate`, 10,000 cases", ours(suite({"command": "cat"}, 10_000), "validate")
    yield "`validate`, 100,000 cases", ours(suite({"command": "cat"}, 100_000), "validate", 1)


def agents() -> Rows:
    folder = suite({"command": "cat"}, 400, 1)
    yield "2,000 `command` trials of `cat`, one at a time", ours(folder, "run --trials 5 -j 1")
    (folder / "spawn.rs").write_text(
        "use std::{io::Write, process::{Command, Stdio}};\nfn main() { for _ in 0..2000 {"
        'let mut c = Command::new("/usr/bin/cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();'
        'c.stdin.take().unwrap().write_all(b"x").unwrap(); c.wait_with_output().unwrap(); } }'
    )
    subprocess.run(["rustc", "-O", "spawn.rs"], cwd=folder, check=True)
    yield "2,000 bare spawns of `cat`, from Rust", measure(folder, ["./spawn"])
    echo = ["sed", "-u", 's/"input":/"output":/']
    yield (
        "20,000 `worker` trials, with the worker's own CPU",
        ours(suite({"worker": echo}, 400, 1), "run --trials 50 -j 4"),
    )
    for kind, file, source in [
        ("python", "a.py", "def run(text): return text"),
        ("node", "a.mjs", "export const run = (text) => text"),
    ]:
        folder = suite({kind: f"{file}:run"}, 400, 1)
        (folder / file).write_text(source)
        yield f"20,000 `{kind}` trials, with the interpreter's own CPU", ours(folder, "run --trials 50 -j 2")
    folder = suite({"python": "a.py:run"}, 40, 1)
    (folder / "a.py").write_text("import time\nwhile time.process_time() < 2: pass\ndef run(text): return text")
    yield "200 `python` trials after a 2 s import", ours(folder, "run --trials 5", 1)
    yield "10,000 `http` trials", ours(suite({"http": f"{URL}/0/0/agent"}, 2000), "run --trials 5 -j 64")
    tools = {"look": {"result": "Refund order ORD-0"}}
    yield (
        "10,000 trials of the built-in loop, with one tool call",
        ours(suite({"model": model("agent")}, 1, tools=tools), "run --trials 10000 -j 64"),
    )
    folder = suite({"replay": "r.jsonl"}, 2000, 1)
    (folder / "r.jsonl").write_text(
        "".join(json.dumps({"case": f"case-{n % 2000}", "output": f"ORD-{n % 2000}"}) + "\n" for n in range(100_000))
    )
    yield "100,000 `replay` trials", ours(folder, "run")
    folder = suite({"command": "cat"}, 40, 1, workspace="site")
    (folder / "site").mkdir()
    for n in range(100):
        (folder / f"site/{n}.txt").write_text("line\n" * 1000)
    yield "200 trials, each in a workspace of 100 files", ours(folder, "run --trials 5")


def proxy() -> Rows:
    client = (
        "import http.client, json, os, statistics, sys, time, urllib.parse\n"
        "def median(url):\n"
        "    url = urllib.parse.urlparse(url); link = http.client.HTTPConnection(url.netloc); times = []\n"
        "    body = json.dumps({'model': 'agent', 'messages': [{'role': 'user', 'content': 'x' * 4000}]})\n"
        "    for _ in range(500):\n"
        "        start = time.perf_counter(); link.request('POST', url.path + '/chat/completions', body)\n"
        "        link.getresponse().read(); times.append(time.perf_counter() - start)\n"
        "    return statistics.median(times) * 1000\n"
        "open('added', 'w').write(f\"{median(os.environ['OPENAI_BASE_URL']) - median(sys.argv[1]):.2f} ms\"); print('ORD-0')\n"
    )
    upstream = model("agent")["base_url"]
    folder = suite({"command": [sys.executable, "a.py", upstream], "observe": {"openai": upstream}}, 1, 1)
    (folder / "a.py").write_text(client)
    ours(folder, "run --trials 1", 1)
    yield "what the proxy adds to a call, at the median", f"{(folder / 'added').read_text()} | |"


def commands() -> Rows:
    folder = suite({"http": f"{URL}/0/0/agent"}, 50)
    ours(folder, "baseline record", 1)
    yield "`run`, 50 cases", ours(folder, "run", 100)
    yield "`runs`, with 100 stored", ours(folder, "runs --last 100")
    yield "`show CASE`, with 100 stored", ours(folder, "show case-7")
    yield "`power`, 50 cases", ours(folder, "power")
    folder = suite({"http": f"{URL}/0/500/agent"}, 2000)
    yield "`baseline record`, 2,000 cases", ours(folder, "baseline record", 1)
    yield "`run`, 2,000 cases", ours(folder, "run")
    yield "`power`, 2,000 cases", ours(folder, "power", 1)
    ours(folder, "run --trials 5", 1)
    yield "`report --html`, 10,000 trials", ours(folder, "report --html r.html")
    (folder / "l.csv").write_text(
        "id,human,judge\n" + "".join(f"i{n},{n % 2},{int(n % 2 or n % 20 == 0)}\n" for n in range(100_000))
    )
    yield "`calibrate`, 100,000 labels with verdicts", ours(folder, "calibrate l.csv")
    call = {"id": "1", "type": "function", "function": {"name": "get_order", "arguments": '{"id": "ORD-1"}'}}
    turn = [{"role": "user", "content": "Where is my order? " * 10}, {"role": "assistant", "tool_calls": [call]}]
    turn += [
        {"role": "tool", "tool_call_id": "1", "content": json.dumps({"items": ["lamp"] * 60})},
        {"role": "assistant", "content": "It is on its way. " * 20},
    ]
    line = json.dumps({"messages": turn * 3, "metadata": {"feedback": "up"}}) + "\n"
    with open(folder / "log.jsonl", "w") as file:
        file.writelines(line for _ in range(10**9 // len(line)))
    yield "`import transcripts`, 1 GB", ours(folder, "import transcripts log.jsonl --out t.jsonl", 1, "t.jsonl")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    listener = socket.create_server(("127.0.0.1", 0), backlog=8192)
    URL = f"http://127.0.0.1:{listener.getsockname()[1]}"
    Mock.calls = multiprocessing.Value("i", 0, lock=False)
    multiprocessing.get_context("fork").Process(target=serve, args=(listener,), daemon=True).start()
    wanted = [word for word in sys.argv[1:] if not word.startswith("-")]
    with tempfile.TemporaryDirectory() as SCRATCH:
        for group in [side_by_side, large, agents, proxy, commands]:
            if group.__name__ in wanted or not wanted:
                print(f"\n| {group.__name__} | wall | CPU | peak memory |\n| --- | --: | --: | --: |")
                for label, cost in group():
                    print(f"| {label} | {cost} |", flush=True)
