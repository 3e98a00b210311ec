"""What differs between two runs, in the words of the config and the data.

Each side is a run's record, or as much of one as is known before training.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ensemble_cli.core.errors import counted, some

Record = dict[str, Any]

_LONGEST_VALUE = 100
_SECTIONS = ("models", "ensembles")


def between(before: Record, after: Record) -> list[str]:
    """The settings first, then whatever changed that they do not show."""
    settings = differences(before["config"], after["config"])
    named = set(re.findall(r"[^\s.:,\[\]]+", " ".join(settings)))
    columns = [[name for name in _features(side) if name not in named] for side in (before, after)]
    changes = [*settings, *rows(before, after), *features(before, after, *columns)]
    if "folds" not in named and (moved := folds(before, after)):
        changes.append(moved)
    if before["data"]["test"] != after["data"]["test"] and "test" not in named:
        changes.append("the test file changed")
    changes += versions(before, after, after["versions"])
    if edited := _edited(before, after):
        changes.append(f"the code of {some(edited, 3)} changed")
    if is_other_release(before, after):
        changes.append("this release trains differently")
    return changes or _members(before, after)


def summary(changes: list[str], most: int = 4) -> str:
    more = f"; and {len(changes) - most:,} more" if len(changes) > most else ""
    return "; ".join(changes[:most]) + more or "nothing"


def differences(before: Any, after: Any) -> list[str]:
    """Of settings. Models that changed alike share a phrase."""
    entries: dict[str, list[str]] = {}
    for path, old, new in _leaves(_plain(before), _plain(after), ()):
        is_entry = len(path) > 1 and path[0] in _SECTIONS
        if is_entry and len(path) == 2:
            phrase = "added {}" if old is None else "removed {}"
        elif path[:2] == ("data", "derive") and None in (old, new):
            phrase = f"{'removed' if new is None else 'added'} {'.'.join(path)}"
            phrase = _escaped(phrase + f": {_shown(new)}" * (new is not None))
        else:
            text = f"{'.'.join(path[2:] if is_entry else path)}: {_shown(old)} -> {_shown(new)}"
            phrase = "{}." * is_entry + _escaped(text)
        entries.setdefault(phrase, []).append(path[1] if is_entry else "")
    return [phrase.format(_names(names, phrase)) for phrase, names in entries.items()]


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _plain(settings: Any) -> Any:
    """An object is known by its text, but for its place in memory."""
    return json.loads(re.sub(r" at 0x[0-9a-fA-F]+", "", json.dumps(settings, default=str)))


def _names(names: list[str], phrase: str) -> str:
    return f"({some(names, 3)})" if len(names) > 1 and phrase[:2] == "{}" else some(names, 3)


def _leaves(
    old: Any, new: Any, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if old == new or str(old) == str(new):  # a record has NumPy's numbers as text
        return
    is_whole_entry = len(path) == 2 and path[0] in _SECTIONS and None in (old, new)
    if is_whole_entry or not all(isinstance(side, dict | None) for side in (old, new)):
        yield path, old, new
        return
    old, new = old or {}, new or {}
    for key in old | new:
        yield from _leaves(old.get(key), new.get(key), (*path, key))


def _shown(value: Any) -> str:
    text = "default" if value is None else " ".join(str(value).split())
    if isinstance(value, list):
        text = f"[{', '.join(map(_shown, value))}]"
    elif isinstance(value, dict):
        text = f"{{{', '.join(f'{key}: {_shown(item)}' for key, item in value.items())}}}"
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def _features(record: Record) -> list[str]:
    return [c["name"] for c in record["columns"] if c["kind"] not in ("id-like", "empty", "leak")]


def _contents(before: Record, after: Record) -> tuple[Record, Record] | None:
    """Earlier releases recorded only what `data` has."""
    known = "contents" in before and "contents" in after
    return (before["contents"], after["contents"]) if known else None


def _rewritten(old: Record, new: Record, names: Iterable[str], part: str) -> list[str]:
    return [n for n in names if n in old[part] and n in new[part] and old[part][n] != new[part][n]]


def are_other_rows(before: Record, after: Record) -> bool:
    """Then the labels and the columns differ, and none of them is the cause."""
    if not (sides := _contents(before, after)):
        return False
    old, new = sides
    shared = old["columns"].keys() & new["columns"].keys()
    are_most_new = len(_rewritten(old, new, shared, "columns")) > len(shared) / 2
    return old["rows"] != new["rows"] or (are_most_new and old["labels"] != new["labels"])


def rows(before: Record, after: Record) -> list[str]:
    """Of the training rows, their labels and weights, and the extra rows."""
    if not (sides := _contents(before, after)):
        return _rows_by_settings(before, after)
    old, new = sides
    changes = []
    if are_other_rows(before, after):
        sizes = f" ({old['rows']:,} -> {new['rows']:,})" * (old["rows"] != new["rows"])
        changes.append(f"the training rows changed{sizes}")
    else:
        changes += [f"the {key} changed" for key in ("labels", "weights") if old[key] != new[key]]
    if old["extra"] != new["extra"]:
        return [*changes, f"the extra rows changed ({old['extra']:,} -> {new['extra']:,})"]
    own = _rewritten(old, new, new["columns"], "columns")
    only_there = set(_rewritten(old, new, new["with_extra"], "with_extra")) - set(own)
    is_edited = only_there or old["extra_labels"] != new["extra_labels"]
    return [*changes, "the extra rows changed"] if is_edited else changes


def _rows_by_settings(before: Record, after: Record) -> list[str]:
    old, new = (side["config"]["data"] for side in (before, after))
    named = {"extra": "the extra rows changed", "weight": "the weights changed"}
    changes = [phrase for key, phrase in named.items() if old.get(key) != new.get(key)]
    if before["data"]["labels"] != after["data"]["labels"]:
        return ["the training rows or their labels changed", *changes]
    if before["data"]["target"] != after["data"]["target"] and not changes:
        return ["the weights or the extra rows changed"]
    return changes


def features(before: Record, after: Record, then: Sequence[str], now: Sequence[str]) -> list[str]:
    """Of the columns that were read `then` and are read `now`."""
    both = {*then} & {*now}
    added, removed = ([name for name in side if name not in both] for side in (now, then))
    found = {"added": added, "removed": removed}
    if (sides := _contents(before, after)) and not are_other_rows(before, after):
        found["new values in"] = _rewritten(*sides, (n for n in now if n in both), "columns")
    changes = [
        f"{verb} {'column' if len(names) == 1 else 'columns'} {some(names, 3)}"
        for verb, names in found.items()
        if names
    ]
    is_unexplained = not (sides or rows(before, after) or _features(before) != _features(after))
    if is_unexplained and before["data"]["columns"] != after["data"]["columns"]:
        return [*changes, "the columns changed"]
    return changes or ["the columns are in another order"] * (list(then) != list(now))


def folds(before: Record, after: Record) -> str | None:
    """Other rows or labels move the folds with them, which is then no cause of its own."""
    old, new = (side.get("folds", {}).get("setting") for side in (before, after))
    if old and new and old != new:
        return f"the folds changed ({old} -> {new})"
    moved = {key for key in ("folds", "labels") if before["data"][key] != after["data"][key]}
    return "the folds changed" if moved == {"folds"} and not are_other_rows(before, after) else None


def versions(before: Record, after: Record, names: Iterable[str]) -> list[str]:
    old, new = before["versions"], after["versions"]
    both = (name for name in names if name in old and name in new)
    return [f"{name} {old[name]} -> {new[name]}" for name in both if old[name] != new[name]]


def is_other_release(before: Record, after: Record) -> bool:
    """Whether one trains the same model in another way."""
    return len({side.get("training_version") for side in (before, after)} - {None}) > 1


def names_other_code(before: Record, after: Record) -> bool:
    """Of a model's settings. If so, its code differs though nothing was edited."""
    paths = (path for path, _, _ in _leaves(_plain(before), _plain(after), ()))
    return any({"type", "features"} & {*path} for path in paths)


def _edited(before: Record, after: Record) -> list[str]:
    old = {member["name"]: member for member in before["members"]}
    pairs = ((old[m["name"]], m) for m in after["members"] if m["name"] in old)
    return [
        now["name"]
        for then, now in pairs
        if then["ingredients"].get("code") != now["ingredients"].get("code")
        and not names_other_code(then["spec"], now["spec"])
    ]


def _model_scores(record: Record) -> dict[str, float | None]:
    ensembles = {about["name"] for about in record["ensembles"]}
    return {name: score for name, score in record["scores"].items() if name not in ensembles}


def _members(before: Record, after: Record) -> list[str]:
    """With the same settings: by --only, by the clock, or by predictions made elsewhere."""
    old, new = _model_scores(before), _model_scores(after)
    found = {"gained": new.keys() - old, "lost": old.keys() - new}
    found["new predictions of"] = {name for name in new if old.get(name, new[name]) != new[name]}
    return [
        f"{verb} {counted(len(names), 'model')} ({some(sorted(names), 3)})"
        for verb, names in found.items()
        if names
    ]
