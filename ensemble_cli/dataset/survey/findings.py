"""Surveys a run's files once, for the loader."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from ensemble_cli.config.schema import DataSpec
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import Listener
from ensemble_cli.core.task import Array, Target
from ensemble_cli.dataset.columns import ColumnReader
from ensemble_cli.dataset.dataset import Features
from ensemble_cli.dataset.survey import derived, names
from ensemble_cli.dataset.survey.choice import Relation
from ensemble_cli.dataset.survey.drift import Profile, has_drifted
from ensemble_cli.dataset.survey.evidence import Evidence, Pair, paired
from ensemble_cli.dataset.survey.giveaways import ONE_WAY, leaks, telling_words
from ensemble_cli.tables.ids import prefixes
from ensemble_cli.tables.table import Table

_MOST_UNUSED = 20
_MOST_TARGETS = 10


@dataclass(frozen=True)
class Survey:
    leaks: dict[str, str]  # why each column cannot help with the test rows
    relation: Relation
    profile: Profile

    @property
    def notes(self) -> list[str]:
        return [
            f"Left out {name!r}: it gives the target away in training, but {why}. "
            "To use it, list it under data.keep."
            for name, why in self.leaks.items()
        ]


def survey(
    features: Features,
    unused: list[Pair],
    target: Target,
    kept: set[str],
    keys: dict[str, Array],
    made: Collection[str],
) -> Survey:
    """`target` is the training file's, without extra rows. `kept` are never left out as leaks.
    `keys` are those by which columns were joined. Those that the config `made` have no say in
    the folds."""
    train, test = features.train[: len(target)], features.test
    evidence = Evidence([*paired(train, test, are_features=True), *unused], target.as_one())
    found = dict.fromkeys(sorted(derived.from_labels(train, keys, target)), derived.WHY)
    for own in (replace(evidence, target=one) for one in target.each[:_MOST_TARGETS]):
        words = [] if test is None else telling_words(train, test, own)
        found |= leaks(replace(own, pairs=[*own.pairs, *words]))
    # To group by a leak is to group by the label. But numbers that rise with it may be patients'.
    usable = [pair for pair in evidence.pairs if found.get(pair.name, ONE_WAY) == ONE_WAY]
    found = {name: why for name, why in found.items() if name in train and name not in kept}
    pairs = [replace(pair, is_feature=False) if pair.name in found else pair for pair in usable]
    evidence = replace(evidence, pairs=[pair for pair in pairs if pair.name not in made])
    profile = Profile.learn(train.drop(columns=list(found)))

    def differs_beside(name: str) -> bool:
        others = profile.only(scale.name for scale in profile.scales if scale.name != name)
        return test is not None and has_drifted(others, others.binned(test))

    return Survey(found, Relation(evidence, differs_beside), profile)


def unused_columns(
    columns: list[str], train: Table, test: Table | None, spec: DataSpec
) -> Iterator[Pair]:
    """An id or a dropped column may still say whose row it is, or when. No model needs it, so one
    that cannot be read is passed over."""
    likely = sorted(columns, key=lambda n: not (names.suggests_code(n) or names.suggests_time(n)))
    for name in likely[:_MOST_UNUSED]:
        with suppress(InputError):
            reader, other = ColumnReader(train, spec, Listener()), None
            read, frame = reader.learn([name], set(), ids_too=True)
            if test and test.find(name):
                other = ColumnReader(test, spec, Listener()).follow(read, train.name)
                other = other.dropna(axis=1, how="all")
            yield from paired(frame, other, are_features=False)
            if read[0].kind in ("id-like", "text"):
                yield from _prefix(name, train, test)


def _prefix(name: str, train: Table, test: Table | None) -> list[Pair]:
    if prefixes(first := train.part(slice(20)).text(name)).equals(first):
        return []
    tables = [train, test] if test and test.find(name) else [train]
    starts = (prefixes(table.text(table.find(name) or "")).to_pandas() for table in tables)
    own, *other = (pd.DataFrame({name: column}) for column in starts)
    return [replace(p, is_prefix=True) for p in paired(own, other[0] if other else None, False)]
