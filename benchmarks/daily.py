"""Each step of the daily loop, as a whole process, through the CLI and the Python API.

python benchmarks/daily.py [ROWS...]
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import ENSEMBLE, api, measure, write_config, write_table

BOOSTER = {"type": "lightgbm", "params": {"n_estimators": 60}}
FUNCTION = (
    "def add(rows):\n    return rows.assign(ratio=rows.x0 / rows.x1, pair=rows.x8 + rows.x9)\n"
)
SEARCH = {"trials": 10, "space": {"num_leaves": {"low": 4, "high": 64, "log": True}}}
TUNED = {"models": {"tuned": BOOSTER | {"search": SEARCH}}}
STEPS = [
    ("One LightGBM", "run", {}),
    ("With two derived columns", "run", {"derive": {"ratio": "x0 / x1", "pair": "x8 + x9"}}),
    ("With the same from a function", "run", {"features": ["ideas.add"]}),
    ("With `aggregates`", "run", {"features": [{"aggregates": {"by": ["x8", "x9"], "of": "x0"}}]}),
    ("A student of it", "run", {"models": {"m": BOOSTER, "s": BOOSTER | {"pseudo_labels": "m"}}}),
    ("A search of 10 trials", "run", TUNED),
    ("The same again", "run", TUNED),
    ("`explain` of that", "explain", TUNED),
    ("`compare`", "compare", TUNED),
    ("`history`", "history", TUNED),
]


def configure(folder: Path, derive: dict | None = None, **settings: object) -> None:
    write_config(folder, **{"folds": 5, "models": {"m": BOOSTER}} | settings)
    config = json.loads((folder / "config.yaml").read_text())
    config["data"] |= {"derive": derive, "drop": "x10"}
    (folder / "config.yaml").write_text(json.dumps(config))


def seconds_of_each(folder: Path, through_api: bool) -> list[float]:
    shutil.rmtree(folder / "runs", ignore_errors=True)
    seconds = []
    for _, command, settings in STEPS:
        configure(folder, **settings)
        call = api(f"{command}()") if through_api else [*ENSEMBLE, command]
        seconds.append(measure(folder, *call).seconds)
    return seconds


if __name__ == "__main__":
    columns = []
    for rows in map(int, sys.argv[1:] or [2000, 300_000]):
        with tempfile.TemporaryDirectory() as name:
            write_table(folder := Path(name), rows, mixed=True)
            (folder / "ideas.py").write_text(FUNCTION)
            columns += [seconds_of_each(folder, through_api) for through_api in (False, True)]
    for (label, *_), *seconds in zip(STEPS, *columns, strict=True):
        print(f"| {label} | {' | '.join(f'{own:.1f}' for own in seconds)} |")
