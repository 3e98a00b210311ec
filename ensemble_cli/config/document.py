"""YAML text to plain values, with the line of every key."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar

import yaml

from ensemble_cli.core.errors import InputError
from ensemble_cli.core.limits import MAX_CONFIG_DEPTH, MAX_CONFIG_VALUES

KeyPath = tuple[str | int, ...]
_TAG = "tag:yaml.org,2002:"
# Text copied from a web page has no-break spaces, which YAML takes for letters.
_SPACING = re.compile(rb"(?m)(^|[:,-])( |\xc2\xa0)+")


class _Loader(yaml.SafeLoader):
    """Scalars as people mean them: `1e-3` is a number, while `no` and `007` are text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


class _Dumper(yaml.SafeDumper):
    """Quotes any text that this loader, or an ordinary one, would take for something else."""


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+|\.inf)|\.nan",
    "merge": r"<<",
}.items():
    for _resolver in (_Loader, _Dumper):
        _resolver.add_implicit_resolver(_TAG + _tag, re.compile(f"^(?:{_pattern})$"), None)


def as_yaml(values: Any, one_line: bool = False) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True}
    options |= {"default_flow_style": one_line or None, "width": 1_000_000 if one_line else 100}
    return str(yaml.dump(values, Dumper=_Dumper, **options))


@dataclass
class Document:
    """Where each setting came from, for error messages."""

    name: str
    lines: dict[KeyPath, int] = field(default_factory=dict)
    overrides: dict[KeyPath, str] = field(default_factory=dict)

    def place(self, path: KeyPath) -> str:
        for length in range(len(path), 0, -1):
            if option := self.overrides.get(path[:length]):
                return option
            if line := self.lines.get(path[:length]):
                return f"{self.name}:{line}"
        return self.name

    def error(self, path: KeyPath, problem: str) -> InputError:
        key = ".".join(part for part in path if isinstance(part, str)) or "the config"
        return InputError(f"{self.place(path)}: {key} {problem}")


def parse(text: bytes | str, name: str) -> tuple[Any, Document]:
    document = Document(name)
    if isinstance(text, bytes):
        text = _SPACING.sub(lambda found: found[0].replace(b"\xc2\xa0", b" "), text)
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None, document
        _walk(root, (), document, [0])
        return loader.construct_document(root), document
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = f"{name}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}."
        hint = "Indent with spaces, close every bracket, and quote text that has * : or #."
        raise InputError(f"{problem} {hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise _too_large(document) from None


def _walk(node: yaml.Node, path: KeyPath, document: Document, seen: list[int]) -> None:
    seen[0] += 1
    if seen[0] > MAX_CONFIG_VALUES or len(path) > MAX_CONFIG_DEPTH:
        raise _too_large(document)
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            document.lines[(*path, index)] = item.start_mark.line + 1
            _walk(item, (*path, index), document, seen)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            here = (*path, str(key.value) if isinstance(key, yaml.ScalarNode) else "?")
            earlier = document.lines.get(here)
            document.lines[here] = key.start_mark.line + 1
            if earlier and key.value != "<<":
                raise document.error(here, f"is given twice (also on line {earlier}). Keep one.")
            _walk(value, here, document, seen)


def _too_large(document: Document) -> InputError:
    return InputError(
        f"{document.name} has more than {MAX_CONFIG_VALUES:,} values or {MAX_CONFIG_DEPTH} "
        "levels once its aliases are written out. Split it, or remove the nested aliases."
    )
