"""`ensemble export`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ensemble_cli.cli import options as o
from ensemble_cli.core.numbers import as_score


def export(
    config: o.Config = o.DEFAULT_CONFIG,
    out: o.Out = Path("model.ensemble"),
    run: o.Run = None,
    latency: Annotated[float | None, Option(metavar="MS", help="The most for one row.")] = None,
    trust: o.Trust = False,
    output: o.Output = None,
    settings: o.Set = None,
    jobs: o.Jobs = None,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Write the submitted ensemble as one file.

    The file needs no config, store or training data. `predict --model` uses it.

    \b
    Examples:
      ensemble export -o model.ensemble
      ensemble export --latency 3 -o quick.ensemble
    """
    from rich.filesize import decimal

    from ensemble_cli.cli import terminal
    from ensemble_cli.commands import export as command
    from ensemble_cli.config.project import Options
    from ensemble_cli.core.parallel import within_cores
    from ensemble_cli.store.archives import holds_code

    options = Options(output=output, set=settings or [], trust=trust)
    with terminal.listening(quiet) as listener, within_cores(jobs):
        ensemble = command.export(config, options, listener, out, run, latency)
    size, about, say = out.stat().st_size, ensemble.about, terminal.wrapped
    if as_json:
        print(json.dumps({"file": str(out), "bytes": size, "models": [*ensemble.models], **about}))
        return
    say(f"Wrote {out} ({decimal(size)}): {ensemble}.")
    for lookup in ensemble.lookups:
        say(f"It holds {len(lookup.side):,} rows from {lookup.name}, to join new rows to.")
    if latency:
        say(f"One row takes {about['milliseconds']:.1f} ms here. {_cost(about)}")
    if holds_code(out.read_bytes()):
        say("It holds your own class, so it loads only with --trust, on this version of Python.")


def _cost(about: dict[str, Any]) -> str:
    if "full_score" not in about:
        return "It is the whole ensemble, so that costs no score."
    added, own, full = about["added_error"], as_score(about["score"]), as_score(about["full_score"])
    change = f"{added:.1%} more error" if added > 0 else "no more error"
    scores = f"its {about['metric']} is {own}, against the whole ensemble's {full}"
    return f"Out of fold {scores}: {change}."
