"""`ensemble blend`, on a config or on finished submissions."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ensemble_cli.cli import options as o
from ensemble_cli.cli.run import perform
from ensemble_cli.core.errors import InputError
from ensemble_cli.core.events import printable


def _option(names: str, value: str, about: str) -> Any:
    return Option(*names.split(), metavar=value, help=f"Submissions: {about}")


def blend(
    files: Annotated[list[Path] | None, Argument(help="A config, or several submissions.")] = None,
    rule: Annotated[str | None, _option("--rule", "R", "mean, median, majority, ...")] = None,
    weights: Annotated[str | None, _option("--weights", "2,1,1", "one for each file.")] = None,
    k: Annotated[int | None, _option("--k", "N", "the votes that k_of_n needs.")] = None,
    sample: Annotated[Path | None, _option("--sample", "FILE", "take this file's header.")] = None,
    out: Annotated[Path | None, _option("-o --out", "FILE", "default blend.csv.")] = None,
    folds: o.Folds = None,
    seed: o.Seed = None,
    time_limit: o.TimeLimit = None,
    output: o.Output = None,
    settings: o.Set = None,
    only: o.Only = None,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    device: o.Device = None,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
    min_score: o.MinScore = None,
) -> None:
    """Blend stored predictions, or finished submissions.

    With a config, compares the rules and writes the submission and the report; it trains no base
    model. With several files, combines them by one rule.

    \b
    Examples:
      ensemble blend
      ensemble blend a.csv b.csv c.csv --weights 2,1,1 -o blend.csv
    """
    from ensemble_cli.config.project import Options
    from ensemble_cli.core.parallel import within_cores

    files, own = files or [o.DEFAULT_CONFIG], (rule, weights, k, sample, out)
    changes = folds, seed, time_limit, output, settings or [], only or []
    options = Options(*changes, jobs, scheduler, device)
    if len(files) == 1:
        if any(option is not None for option in own) or ".csv" in files[0].suffixes:
            problem = "Name two or more submissions to blend."
            raise InputError(f"{problem} A config has its rules under `ensembles`.")
        perform("blend", files[0], options, quiet, as_json, min_score)
        return
    if options != Options(jobs=jobs) or min_score is not None:
        raise InputError("Submissions take only --rule, --weights, --k, --sample and -o.")
    from ensemble_cli.commands.blend_files import combine_files

    with within_cores(jobs):
        made = combine_files(files, rule, _numbers(weights), k, sample)
        _write(made, files, sample, out or Path("blend.csv"), as_json)


def _numbers(weights: str | None) -> list[float] | None:
    try:
        return None if weights is None else [float(weight) for weight in weights.split(",")]
    except ValueError:
        hint = "Give numbers with commas, such as 2,1,1."
        raise InputError(f"--weights is {weights!r}. {hint}") from None


def _write(made: Any, files: list[Path], sample: Path | None, out: Path, as_json: bool) -> None:
    from ensemble_cli.cli import terminal
    from ensemble_cli.tables.writing import write_result

    write_result(out, [made.table], inputs=[*files, sample])
    for remark in made.remarks:
        print(printable(remark), file=sys.stderr)
    if as_json:
        agreement = {"files": list(map(str, files)), made.measure: made.agreement.tolist()}
        summary = {"rule": made.rule, "rows": len(made.table), "output": str(out)}
        print(json.dumps(summary | agreement | {"notes": made.remarks}))
        return
    places = range(len(files) if len(files) <= 8 else 0)
    others = (made.agreement.sum(axis=1) - made.agreement.diagonal()) / (len(files) - 1)
    rows = [
        [f"{index + 1} {file}", *(f"{line[place]:.3f}" for place in places), f"{mean:.3f}"]
        for index, (file, line, mean) in enumerate(zip(files, made.agreement, others, strict=True))
    ]
    terminal.say(f"How far the files agree ({made.measure}):")
    terminal.table(["file", *(f">{place + 1}" for place in places), ">mean"], rows)
    terminal.say(f"Wrote {out}: the {made.rule} of {len(files)} files of {made.holds}.")
