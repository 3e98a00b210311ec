"""What a module's source, or an object, shows of the modules that it needs. Nothing is run."""

import ast
import dis
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

_BY_NAME = {"import_module", "__import__"}
_LOADERS = {
    *_BY_NAME,
    *("spec_from_file_location", "module_from_spec", "SourceFileLoader", "exec"),
    *("run_path", "run_module", "resolve_name"),
}
_LONGEST_PATH = 250


@dataclass(frozen=True)
class Outline:
    imports: frozenset[str] = frozenset()
    late: frozenset[str] = frozenset()  # those inside functions
    words: frozenset[str] = frozenset()  # text that may name a folder or a module
    edits_path: bool = False
    computes_imports: bool = False  # it imports something that only running it would tell


@lru_cache(maxsize=2048)
def outline(source: bytes, package: str) -> Outline:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return Outline()  # importing it reports the fault
    functions = [n for n in nodes if isinstance(n, ast.FunctionDef | ast.Lambda)]
    inner = (node for function in functions for node in ast.walk(function))
    imports = frozenset(name for node in nodes for name in _imported(node, package))
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    home = {"~" for node in nodes if _name_of(node) == "home"}
    return Outline(
        imports,
        frozenset(name for node in inner for name in _imported(node, package)),
        frozenset(text for text in texts if len(text) < _LONGEST_PATH and text.isprintable())
        | home,
        "sys.path" in imports or _edits_path(nodes),
        _computes_imports(nodes),
    )


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parts = package.split(".") if package and node.level else []
        module = [*parts[: len(parts) + 1 - node.level], *filter(None, [node.module])]
        yield from (".".join([*module, alias.name]) for alias in node.names)
    elif name := _named_import(node):
        yield name


def _named_import(node: ast.AST) -> str | None:
    """The module of a call such as `import_module("helper")`."""
    match node:
        case ast.Call(func=function, args=[ast.Constant(value=str(name))], keywords=[]):
            return name if _name_of(function) in _BY_NAME else None
    return None


def _name_of(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name, asname=str()):
            return name
    return None


def _edits_path(nodes: list[ast.AST]) -> bool:
    sys = {"sys", *(n.asname for n in nodes if isinstance(n, ast.alias) and n.name == "sys")}
    owners = (n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr == "path")
    edits = any(_name_of(owner) in sys - {None} for owner in owners)
    return edits or any(_name_of(node) == "addsitedir" for node in nodes)


def _computes_imports(nodes: list[ast.AST]) -> bool:
    mentions = sum(_name_of(node) in _LOADERS for node in nodes)
    return mentions > sum(bool(_named_import(node)) for node in nodes)


def modules_of(value: Any) -> set[str]:
    """Those of every class and function in it, and those that a notebook's functions import."""
    found: set[str] = set()

    class Walker(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> None:
            if isinstance(item, ModuleType):
                found.add(item.__name__)
            elif isinstance(item, type | FunctionType):
                found.add(item.__module__ or "builtins")
            elif isinstance(item, CodeType):
                found.update(_imported_by(item))

    with suppress(Exception):  # what cannot be pickled is reported when it is sent to a worker
        Walker(io.BytesIO()).dump(value)
    return found


def _imported_by(code: CodeType) -> Iterator[str]:
    module = ""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            yield (module := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}"
    if _BY_NAME & set(code.co_names):
        yield from (text for text in code.co_consts if isinstance(text, str))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _imported_by(inner)
