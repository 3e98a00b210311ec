"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DEFAULT_CONFIG = Path("config.yaml")

Config = Annotated[Path, Argument(help="The YAML config.")]
Folds = Annotated[int | None, Option(metavar="N", help="The number of folds.")]
Seed = Annotated[int | None, Option(metavar="N", help="The models' seed.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="For the whole command.")]
Output = Annotated[str | None, Option(metavar="DIR", help="The run's output folder.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY.PATH=VALUE", help="Change a setting. Repeatable."),
]
Only = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Only these models: a name or a glob. Repeatable."),
]
Jobs = Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")]
Device = Annotated[Literal["cpu", "cuda"] | None, Option(help="Where XGBoost and CatBoost train.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No progress; only notes and results.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
MinScore = Annotated[
    float | None, Option(metavar="X", help="Exit with status 1 if the score is worse than X.")
]
Trust = Annotated[
    bool, Option("--trust", help="Load stored classes that the config does not name.")
]
Out = Annotated[Path, Option("-o", "--out", metavar="FILE", help="The file to write.")]
Run = Annotated[int | None, Option(metavar="N", help="A number from `ensemble history`.")]
