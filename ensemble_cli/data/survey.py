"""What the two files show together: columns that leak, drift, and the folds that mirror them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from ensemble_cli.config.schema import DataSpec
from ensemble_cli.data.columns import ColumnReader
from ensemble_cli.data.drift import Profile, has_drifted
from ensemble_cli.data.evidence import Evidence, Pair, paired
from ensemble_cli.data.giveaways import leaks
from ensemble_cli.data.relations import names
from ensemble_cli.data.relations.choice import Relation
from ensemble_cli.data.table import Table
from ensemble_cli.errors import InputError
from ensemble_cli.events import Listener
from ensemble_cli.task import Target

_MOST_UNUSED = 20


@dataclass(frozen=True)
class Survey:
    leaks: dict[str, str]  # why each column cannot help with the test rows
    relation: Relation
    profile: Profile


def survey(
    train: pd.DataFrame,
    test: pd.DataFrame | None,
    unused: list[Pair],
    target: Target,
    kept: set[str],
) -> Survey:
    """`kept` are never taken for leaks."""
    pairs = paired(train, test, are_features=True)
    evidence = Evidence([*pairs, *unused], target)
    found = leaks(evidence)
    evidence = replace(evidence, pairs=[p for p in evidence.pairs if p.name not in found])
    found = {name: why for name, why in found.items() if name not in kept}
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
            yield from paired(frame, other, are_features=False)
