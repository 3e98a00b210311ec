"""Chooses the order of the built-in members for each size of table, by simulation on a library.

    python benchmarks/portfolio.py LIBRARY [--write]

LIBRARY is made by library.py. Only out-of-fold predictions count. The next member is the one that
closes most of the gap to the blend of all, for each second that it costs, on average over the
tables. One such order is made for each of many random halves of the tables, and these are merged.
"""

import json
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import yaml

from ensemble_cli import portfolios
from ensemble_cli.core.task import Target, Task
from ensemble_cli.metrics import METRICS, Judged
from ensemble_cli.training.evidence import shrunk_weights

SIZES = (0, 2_500, 12_000)  # each order is for tables of at least so many rows
FIRST = "lgbm"  # it suits every table, and can stop at any time
PARTS, DRAWS = 5, 30
LIMITS = (15, 60, 300)
CORES, OVERHEAD = 2, 5  # seconds of a run that go on starting, blending and writing
HEADER = """# The built-in members by their gain per second, for tables of at least so many rows.
# benchmarks/portfolio.py writes this. Members that are not listed follow, in their own order.
"""


@dataclass(eq=False)
class Table:
    folder: Path

    def __post_init__(self) -> None:
        about = json.loads((self.folder / "table.json").read_text())
        self.rows, self.metric = about["facts"]["rows"], METRICS[about["metric"]]
        task = Task(about["facts"]["task"], tuple(about["classes"]))
        self.target = Target(task, np.load(self.folder / "y.npy"))
        files = {name: self.folder / file for name, (_, file) in about["members"].items()}
        self.members = {name: dict(np.load(file)) for name, file in files.items() if file.exists()}
        self.is_whole = list(files.values())[-1].exists()
        self.recipes = {name: str(about["members"][name][0]) for name in self.members}
        self.error, self.parts = cache(self._error), self.target.random_parts(PARTS)

    def error_of(self, values: np.ndarray) -> float:
        score = self.metric(Judged(self.target, values))
        return 1 - score if self.metric.greater_is_better else score

    def _error(self, names: frozenset) -> float:
        """Of a cross-fitted blend by least squares, whose weights sum to 1."""
        places = [at for at, name in enumerate(self.members) if name in names]
        blend, total = np.empty_like(self.target.as_prediction()), sum(g for _, g in self.by_part)
        for part, (values, gram) in enumerate(self.by_part):
            weights = shrunk_weights((total - gram)[np.ix_(places, places)], len(blend))
            blend[self.parts == part] = np.tensordot(weights, values[places], 1)
        return self.error_of(blend)

    @cached_property
    def by_part(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The members' values, and the Gram matrix of their errors."""
        values = np.stack([member["oof"] for member in self.members.values()])
        errors, parts = values - self.target.as_prediction(), range(PARTS)
        flat = [errors[:, self.parts == part].reshape(len(values), -1) for part in parts]
        return [(values[:, self.parts == part], flat[part] @ flat[part].T) for part in parts]

    @cached_property
    def scale(self) -> tuple[float, float]:
        best = self.error(frozenset(self.members))
        singles = [self.error(frozenset([name])) for name in self.members]
        return best, max(np.log(np.median(singles) / best), 0.01)

    def gap(self, names: list[str]) -> float:
        """To the blend of all, where that of the median member alone is 1."""
        gap = np.log(self.error(self.known(names)) / self.scale[0]) / self.scale[1]
        return np.clip(gap, -0.1, 2)  # so that no one table decides

    def known(self, names: list[str]) -> frozenset:
        return frozenset(names).intersection(self.members)

    def seconds(self, names: list[str]) -> float:
        """Of all folds. Recipes are paid for once."""
        names = self.known(names)
        shared = {self.recipes[name]: self.members[name]["preparing"] for name in names}
        each = sum(self.members[name]["seconds"] for name in names) + sum(shared.values())
        return float(each) * (10 if self.rows < SIZES[1] else 5)

    def share(self, names: list[str]) -> float:
        return self.seconds(names) / self.seconds(list(self.members))

    def within(self, order: list[str], limit: float) -> list[str]:
        taken = order[:1]
        for name in order[1:]:
            taken += [name] * (self.seconds([*taken, name]) <= CORES * (limit - OVERHEAD))
        return taken


def greedy(tables: list[Table], names: list[str]) -> list[str]:
    order, left = [FIRST], [name for name in names if name != FIRST]

    def worth(name: str) -> float:
        gain = sum(own.gap(order) - own.gap([*order, name]) for own in tables)
        cost = sum(own.share([*order, name]) - own.share(order) for own in tables)
        return gain / (cost + 0.003 * len(tables))  # or noise would put the cheapest first

    while left:
        order.append(max(left, key=worth))
        left.remove(order[-1])
    return order


def merged(orders: list[list[str]]) -> list[str]:
    """By the mean logarithm of their places, so that an early place counts most."""
    return sorted(orders[0], key=lambda name: sum(np.log(own.index(name) + 1) for own in orders))


def choose(tables: list[Table]) -> list[str]:
    """Also prints the gaps. A table is left out by merging the draws that lack it."""
    names, random = sorted({n for own in tables for n in own.members}), np.random.default_rng(0)
    draws = [random.choice(tables, len(tables) // 2, replace=False).tolist() for _ in range(DRAWS)]
    orders = [greedy(drawn, names) for drawn in draws]
    print(f"{len(tables)} tables:", *(order := merged(orders)))
    others = [merged([o for o, d in zip(orders, draws, strict=True) if t not in d]) for t in tables]
    for limit in LIMITS:
        seen = [own.gap(own.within(order, limit)) for own in tables]
        unseen = [own.gap(own.within(o, limit)) for own, o in zip(tables, others, strict=True)]
        print(f"  {limit} s: gap {np.mean(seen):.3f}, or {np.mean(unseen):.3f} when left out")
    return order


if __name__ == "__main__":
    library = [Table(path.parent) for path in sorted(Path(sys.argv[1]).glob("*/table.json"))]
    file = Path(portfolios.__file__).with_name("order.yaml")
    orders, built_in = yaml.safe_load(file.read_text()), portfolios.members_of("best")
    if "--write" in sys.argv:
        for table in library:
            table.members = {n: own for n, own in table.members.items() if n in built_in}
    for least, most in zip(SIZES, (*SIZES[1:], np.inf), strict=True):
        if tables := [own for own in library if least <= own.rows < most and own.is_whole]:
            orders[least] = choose(tables)
    if "--write" in sys.argv:
        text = yaml.safe_dump(orders, default_flow_style=None, width=90)
        file.write_text(HEADER + text)
