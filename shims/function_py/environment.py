"""The variables and the folder that the agent finds itself with."""

from __future__ import annotations

import builtins
import contextlib
import io
import json
import os
import sys
from collections.abc import Iterator
from typing import Any


def refuse_another_host(name: str, url: str, assumed: str | None) -> None:
    """Where the upstream is only assumed, going on would send one provider's key to another."""
    if assumed and not url.startswith(assumed):
        raise RuntimeError(f"the agent sets {name} itself; give `observe` that address, as in `{{openai: URL}}`")


def pin() -> None:
    """Keeps the addresses that agent-eval set, which `load_dotenv(override=True)` would replace."""
    pinned: dict[str, str | None] = json.loads(os.environ.get("AGENT_EVAL_PINNED", "{}"))
    if not pinned:
        return
    usual: Any = type(os.environ)

    class Pinned(usual):  # type: ignore[misc]
        def __setitem__(self, name: str, value: str) -> None:
            if name not in pinned:
                super().__setitem__(name, value)
            elif value and value != self.get(name):
                refuse_another_host(name, value, pinned[name])
                print(f"agent-eval kept {name} as it was, to observe the agent", file=sys.stderr)

        def __delitem__(self, name: str) -> None:
            if name not in pinned:
                super().__delitem__(name)

        def clear(self) -> None:
            for name in list(self):
                del self[name]

    os.environ.__class__ = Pinned


@contextlib.contextmanager
def importing_in(workspace: str | None) -> Iterator[None]:
    """What a module opens is the workspace's. A file that it only reads, such as a prompt, may be the project's."""
    if not workspace:
        yield
        return
    home, usual = os.getcwd(), builtins.open
    is_importing = True

    def open_either(file: Any, mode: str = "r", *arguments: Any, **named: Any) -> Any:
        only_reads = is_importing and isinstance(file, (str, os.PathLike)) and not set(mode) & set("wax+")
        if only_reads and not os.path.exists(file) and os.path.isfile(os.path.join(home, file)):
            file = os.path.join(home, file)
        return usual(file, mode, *arguments, **named)

    os.chdir(workspace)
    builtins.open = io.open = open_either
    try:
        yield
    finally:
        is_importing = False
        builtins.open = io.open = usual
