"""Finds the training, test and sample files in a folder or a zip, as it was downloaded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path

from ensemble_cli.core.errors import InputError, some
from ensemble_cli.tables.sources import locate, parquet_files, zipped

_TABLE = re.compile(
    r"(?i)([^.~].*?)\.((csv|tsv|txt|dat|data|arff|parquet|xlsx)(\.(gz|bz2|xz|zip|zst))?|zip|pq|xls|ods)"
)
_SAMPLE = re.compile(
    r"(?i)sample.?(sub|solution|output)|sub.*(format|sample|example|template)"
    r"|(gender|example).?submission"
)
_PERHAPS_SAMPLE = re.compile(r"(?i)submi(t|ssion)|(^|[\W_])(sub|sample)$")
_LABELS = "(labels?|targets?|y|outcomes?|solutions?|answers?)"
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass(frozen=True)
class Files:
    train: Path
    test: Path | None
    sample: Path | None
    perhaps_samples: list[Path]  # named less clearly, so their contents must tell
    labels: Path | None  # the training rows', if they seem to have a file of their own
    others: list[Path]
    predictions: tuple[Path, Path] | None = None  # globs, in a folder of nothing but those


def find_files(place: Path) -> Files:
    """`place` is the folder, the zip, or the training file."""
    if not locate(place)[0].exists():
        raise InputError(f"There is no {place}. Name the data's folder, or the training file.")
    is_table = not _is_folder(place) or _is_parquet_table(place)
    tables = _tables(_beside(place)) if is_table else _tables_under(place)
    samples = {stem: path for stem, path in tables.items() if _SAMPLE.search(stem)}
    others = {stem: path for stem, path in tables.items() if stem not in samples}
    if not is_table and (pairs := _prediction_globs(others)):
        sample = _one(samples, "sample_submission", "sample")
        labelled = min(_having("oof", others).values())
        return Files(labelled, None, sample, [], None, [], pairs)
    perhaps = {stem: path for stem, path in others.items() if _PERHAPS_SAMPLE.search(stem)}
    named = _having("t(rain|est)", {s: p for s, p in perhaps.items() if "subm" not in s.lower()})
    rest = {stem: path for stem, path in others.items() if stem not in perhaps or stem in named}
    answers = _answers(rest, place)
    rest = {stem: path for stem, path in rest.items() if stem not in answers}
    train = place if is_table else _training_file(rest or others, place)
    twin = re.sub("train(ing)?", "test", train.name.partition(".")[0].lower())
    tests = {stem: path for stem, path in _having("test", rest).items() if path != train}
    test, sample = _one(tests, twin, "test"), _one(samples, "sample_submission", "sample")
    labels = [path for stem, path in answers.items() if stem not in _having("test", answers)]
    main = train, test
    return Files(
        train,
        test,
        sample,
        [path for path in perhaps.values() if path not in main],
        min(labels, key=lambda path: len(path.name), default=None),
        [path for path in rest.values() if path not in main],
    )


def _answers(tables: dict[str, Path], place: Path) -> dict[str, Path]:
    """Those named as labels, if a training file is left: `train_with_labels` may be the one."""
    named = {stem: path for stem, path in _having(_LABELS, tables).items() if path != place}
    left = {s: p for s, p in tables.items() if s not in named and s not in _having("test", tables)}
    return named if (_having("train", left) if _having("train", named) else left) else {}


def _prediction_globs(tables: dict[str, Path]) -> tuple[Path, Path] | None:
    """Where each `oof_a.csv` has its `pred_a.csv` or the like, and there is no other table."""
    oofs = sorted(_having("oof", tables).values())
    rest = sorted(set(tables.values()) - set(oofs))
    if len(oofs) < 2 or len(oofs) != len(rest):
        return None
    (first, stars), (second, others) = _starred(oofs), _starred(rest)
    return (first, second) if stars == others else None


def _starred(paths: list[Path]) -> tuple[Path, set[str]]:
    """A glob for them, and what its star stands for."""
    names = [path.name for path in paths]
    start, end = (commonprefix([n[::way] for n in names])[::way] for way in (1, -1))  # noqa: RUF071
    stars = {name.removeprefix(start).removesuffix(end) for name in names}
    return paths[0].with_name(f"{start}*{end}"), stars


def _is_folder(place: Path) -> bool:
    return place.is_dir() or len(zipped(place)) > 1


def _is_parquet_table(folder: Path) -> bool:
    """A folder of one table's parts, as opposed to one of several tables."""
    if not folder.is_dir() or not (folder.suffix == ".parquet" or _is_role(folder.name)):
        return False
    files = parquet_files(folder)
    other = "test" if "train" in folder.name.lower() else "train"
    return bool(files) and not _having(other, _tables(files))


def _is_role(name: str) -> bool:
    return bool(_having("t(rain|est)", {name: Path()}))


def _beside(table: Path) -> Iterable[Path]:
    file, inner = locate(table)
    return zipped(file) if inner else table.parent.iterdir()


def _tables_under(place: Path) -> dict[str, Path]:
    """The place's own tables or, if none is for training, those of the one folder or zip in it."""
    inside = sorted(place.iterdir()) if place.is_dir() else zipped(place)
    if _having("train", tables := _tables(inside)):
        return tables
    folders = [path for path in inside if path.name[0] != "." and _is_folder(path)]
    nested = [_tables(f.iterdir() if f.is_dir() else zipped(f)) for f in folders]
    with_training = [own for own in nested if _having("train", own)]
    if len(with_training) > 1:  # a download beside its unpacked folder
        with_training = [own for own in with_training if all(p.exists() for p in own.values())]
    return with_training[0] if len(with_training) == 1 else tables


def _tables(paths: Iterable[Path]) -> dict[str, Path]:
    """By name less endings. Of `train.csv` and `train.csv.zip`, the shorter name wins."""
    tables = {}
    for path in sorted(paths, key=lambda path: (-len(path.name), path.name)):
        match = _TABLE.fullmatch(path.name)
        stem = match[1] if match else path.name
        is_plain = path.suffix in (".txt", ".dat") and not (_is_role(stem) or _SAMPLE.search(stem))
        if _is_parquet_table(path) or (match and not is_plain and not _is_folder(path)):
            tables[stem] = path
        elif path.is_dir() and _is_role(path.name) and len(own := _tables(_files_in(path))) == 1:
            tables.setdefault(path.name, *own.values())  # train/data.csv
    return tables


def _files_in(folder: Path) -> Iterable[Path]:
    return (path for path in folder.iterdir() if path.is_file())


def _having(word: str, tables: dict[str, Path]) -> dict[str, Path]:
    shape = re.compile(f"(?i){word}(ing)?(set|data)?")
    return {s: path for s, path in tables.items() if any(map(shape.fullmatch, _WORDS.findall(s)))}


def _training_file(tables: dict[str, Path], folder: Path) -> Path:
    rest = {stem: path for stem, path in tables.items() if stem not in _having("test", tables)}
    trains = _main(_having("train", tables), tables)
    if (train := _one(trains or rest, "train", "training")) is None:
        problem = f"{folder.absolute()} has no table (CSV, TSV, Parquet, xlsx)."
        raise InputError(f"{problem} Name the training file.")
    return train


def _main(trains: dict[str, Path], tables: dict[str, Path]) -> dict[str, Path]:
    """Of those that have their own test file, the largest; the others may be side tables."""
    stems = {stem.lower() for stem in tables}
    paired = {s: p for s, p in trains.items() if re.sub("train(ing)?", "test", s.lower()) in stems}
    if "train" in stems or not paired or not all(path.is_file() for path in paired.values()):
        return trains
    return dict([max(paired.items(), key=lambda item: item[1].stat().st_size)])


def _one(found: dict[str, Path], usual: str, role: str) -> Path | None:
    exact = [path for stem, path in found.items() if stem.lower() == usual]
    if len(found) > 1 and not exact:
        hint = "Name it: ensemble init FILE" if role == "training" else "Move the others away."
        if role == "training" and all(stem.lower().startswith("sub") for stem in found):
            hint = "If they are finished submissions, combine them: ensemble blend A B"
        names = some(sorted(path.name for path in found.values()))
        raise InputError(f"Cannot tell which is the {role} file: {names}. {hint}")
    return next(iter(exact or found.values()), None)
