"""The three commands that share one workflow, and what they return."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Command = Literal["run", "oof", "blend"]


@dataclass(frozen=True)
class Finished:
    output: Path
    number: int
    record: dict[str, Any]
    meta_features: Callable[[], dict[str, Iterator[Any]]]  # each table by name, in Arrow parts
