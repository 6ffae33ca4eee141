"""Carries out one Python assertion imported from promptfoo, as an agent-eval `script` check.

Usage: python3 check.py ASSERTION.json, with the transcript on stdin. Exit 0 passes, 1 fails, 2 is an error.
With no argument it runs one piece of code for check.mjs, and prints the result as JSON.
"""

from __future__ import annotations

import contextlib
import json
import math
import runpy
import sys
import textwrap
import traceback
from pathlib import Path
from typing import Any, Callable, cast


def load(code: str, entry: str) -> Callable[..., Any]:
    """The function that inline code or a file:// reference stands for."""
    if code.startswith("file://"):
        name, _, function = code[len("file://") :].partition(":")
        path = Path(__file__).parent / "files" / name
        sys.path.insert(0, str(path.parent))
        return cast("Callable[..., Any]", runpy.run_path(str(path))[function or entry])
    body = code if "\n" in code.strip() else f"return {code}"
    names: dict[str, Any] = {"json": json, "math": math}
    exec("def main(output, context):\n" + textwrap.indent(body, "    "), names)  # noqa: S102 - the suite's own code
    return cast("Callable[..., Any]", names["main"])


def call(code: str, entry: str, output: Any, context: dict[str, Any]) -> Any:
    """Code that does not load is the suite's fault. Code that raises on this output fails it, as in promptfoo."""
    status = 2
    try:
        with contextlib.redirect_stdout(sys.stderr):
            function = load(code, entry)
            status = 1
            return function(output, context)
    except Exception:  # noqa: BLE001 - the exit status tells the two apart
        traceback.print_exc()
        sys.exit(status)


def passes(result: Any, threshold: float | None) -> bool:
    if isinstance(result, str):
        result = json.loads(result.lower() if result.lower() in ("true", "false") else result)
    if isinstance(result, dict):
        print(result.get("reason", ""))
        return bool(result.get("pass", result.get("pass_")))
    if isinstance(result, bool):
        return result
    return bool(result > 0 if threshold is None else result >= threshold)


def main() -> None:
    given = json.load(sys.stdin)
    if len(sys.argv) == 1:
        json.dump(call(given["code"], given["entry"], given["output"], given["context"]), sys.stdout)
        return
    spec = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    context = {"vars": given["vars"], "prompt": given["input"], "config": spec["config"] or {}}
    result = call(spec["value"], "get_assert", given["output"], context)
    print(f"the assertion returned {result!r}")
    sys.exit(0 if passes(result, spec["threshold"]) != spec["not"] else 1)


main()
