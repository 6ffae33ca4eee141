"""Imports the agent from its project, which need not be installed."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
from types import ModuleType
from typing import Any

from .errors import Unusable

MOST_NAMES = 12


def module(name: str, home: str, project: str) -> ModuleType:
    roots = [os.path.join(home, "src"), home, os.path.join(project, "src"), project]
    # At the end, where a folder such as src/agents cannot hide an installed package.
    sys.path.extend(root for root in dict.fromkeys(roots) if root != home and os.path.isdir(root))
    if name.endswith(".py"):
        return of_file(os.path.abspath(os.path.join(home, name)), roots)
    top = name.partition(".")[0]
    for root in [home, *roots]:
        if os.path.isdir(os.path.join(root, top)) or os.path.isfile(os.path.join(root, top + ".py")):
            # The working copy comes before a copy that was installed earlier.
            sys.path.insert(0, root)
            break
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not (name + ".").startswith(f"{error.name}."):
            raise
        fix = "write a file as agent.py:run, or a module of the project or of its src/ as support.graph:app"
        raise Unusable(f"there is no module `{name}`", fix) from None


def import_root(path: str, roots: list[str]) -> str:
    """The folder that holds the file's outermost package."""
    folder = os.path.dirname(path)
    while is_package(folder) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
    is_installable = folder != os.path.dirname(path) and (os.path.basename(folder) == "src" or is_project(folder))
    if is_installable:
        return folder
    # A package needs no __init__.py.
    for root in roots:
        inside = os.path.relpath(os.path.dirname(path), root) if path.startswith(root + os.sep) else "."
        if all(part.isidentifier() for part in inside.split(os.sep)):
            return root
    return folder if folder != os.path.dirname(path) else os.path.dirname(folder)


def is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def is_project(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ("pyproject.toml", "setup.py"))


def of_file(path: str, roots: list[str]) -> ModuleType:
    root = import_root(path, roots)
    parts = os.path.relpath(path, root)[:-3].split(os.sep)
    with open(path, encoding="utf-8", errors="replace") as file:
        source = file.read()
    is_relative = re.search(r"(?m)^\s*from\s+\.", source)
    own = re.search(rf"(?m)^\s*(?:from|import)\s+({'|'.join(map(re.escape, parts[:-1]))})\b", source)
    own = own if len(parts) > 1 else None
    if own and parts[0] != own[1] and is_package(os.path.join(root, *parts[: parts.index(own[1]) + 1])):
        # The file names its package from further in, as `app.tools` in backend/app/agent.py.
        root, parts = os.path.join(root, *parts[: parts.index(own[1])]), parts[parts.index(own[1]) :]
    is_member = is_relative or (own and own[1] == parts[0] and is_package(os.path.join(root, parts[0])))
    if is_member:
        # The folder above the project holds what is no part of it, so that comes last.
        is_inside = any((root + os.sep).startswith(each + os.sep) for each in roots)
        sys.path.insert(0 if is_inside else len(sys.path), root)
        sys.path.append(os.path.dirname(path))
        return importlib.import_module(".".join(parts[:-1] if parts[-1] == "__init__" else parts))
    # As `python FILE` would run it.
    sys.path.insert(0, os.path.dirname(path))
    if is_package(os.path.dirname(path)) and os.path.dirname(path) not in roots:
        sys.path.append(root)
    spec = importlib.util.spec_from_file_location(parts[-1], path)
    assert spec and spec.loader
    loaded = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, loaded)
    spec.loader.exec_module(loaded)
    return loaded


def member(owner: Any, dotted: str) -> Any:
    for name in dotted.split("."):
        if not hasattr(owner, name):
            known = [each for each in dir(owner) if each[0] != "_" and not is_imported(owner, each)]
            fix = f"name one of: {', '.join(known[:MOST_NAMES])}" if known else "define it, or correct the name"
            raise Unusable(f"`{getattr(owner, '__name__', type(owner).__name__)}` has no `{name}`", fix)
        owner = getattr(owner, name)
    return owner


def is_imported(owner: Any, name: str) -> bool:
    value = vars(owner).get(name) if isinstance(owner, ModuleType) else None
    is_definition = hasattr(value, "__qualname__")
    return isinstance(value, ModuleType) or (is_definition and value.__module__ != owner.__name__)
