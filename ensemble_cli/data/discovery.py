"""Finds the training, test and sample files in a folder as it was downloaded."""

import re
from dataclasses import dataclass
from pathlib import Path

from ensemble_cli.errors import InputError, some

_TABLE = re.compile(
    r"(?i)([^.~].*?)\.((csv|tsv|txt)(\.(gz|bz2|xz|zip|zst))?|zip|parquet|pq|xlsx|xls)"
)
_SAMPLE = re.compile(r"(?i)sample.?sub|sub.*(format|sample|example)|(gender|example).?submission")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass(frozen=True)
class Files:
    train: Path
    test: Path | None
    sample: Path | None


def find_files(place: Path) -> Files:
    """`place` is the folder, or the training file."""
    if not place.exists():
        raise InputError(f"There is no {place}. Name the data's folder, or the training file.")
    tables = _tables(place if place.is_dir() else place.parent)
    if place.is_dir() and not _having("train", tables):
        nested = [t for t in map(_tables, place.glob("[!.]*/")) if _having("train", t)]
        tables = nested[0] if len(nested) == 1 else tables
    samples = {stem: path for stem, path in tables.items() if _SAMPLE.search(stem)}
    others = {stem: path for stem, path in tables.items() if stem not in samples}
    train = place if place.is_file() else _training_file(others, place)
    twin = re.sub("train(ing)?", "test", train.name.partition(".")[0].lower())
    tests = {stem: path for stem, path in _having("test", others).items() if path != train}
    return Files(train, _one(tests, twin, "test"), _one(samples, "sample_submission", "sample"))


def _tables(folder: Path) -> dict[str, Path]:
    """By name less endings. Of `train.csv` and `train.csv.zip`, the shorter name wins."""
    files = sorted(
        (f for f in folder.iterdir() if f.is_file()), key=lambda f: (-len(f.name), f.name)
    )
    named = ((match[1], file) for file in files if (match := _TABLE.fullmatch(file.name)))
    return {
        stem: file
        for stem, file in named
        if file.suffix != ".txt" or _having("t(rain|est)", {stem: file})
    }


def _having(word: str, tables: dict[str, Path]) -> dict[str, Path]:
    shape = re.compile(f"(?i){word}(ing)?(set|data)?")
    return {s: path for s, path in tables.items() if any(map(shape.fullmatch, _WORDS.findall(s)))}


def _training_file(tables: dict[str, Path], folder: Path) -> Path:
    rest = {stem: path for stem, path in tables.items() if stem not in _having("test", tables)}
    if (train := _one(_having("train", tables) or rest, "train", "training")) is None:
        raise InputError(
            f"{folder.absolute()} has no table (CSV, TSV, Parquet, xlsx). Name the training file."
        )
    return train


def _one(found: dict[str, Path], usual: str, role: str) -> Path | None:
    exact = [path for stem, path in found.items() if stem.lower() == usual]
    if len(found) > 1 and not exact:
        hint = "Name it: ensemble init FILE" if role == "training" else "Move the others away."
        names = some(sorted(path.name for path in found.values()))
        raise InputError(f"Cannot tell which is the {role} file: {names}. {hint}")
    return next(iter(exact or found.values()), None)
