"""`init`: writes a config from what a competition's folder holds."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ensemble_cli.commands import reading
from ensemble_cli.commands.download import Download, Read, Wishes
from ensemble_cli.commands.guesses import Guess, UnknownTargetError, guess_metric
from ensemble_cli.config.document import parse
from ensemble_cli.core.errors import InputError, some
from ensemble_cli.core.events import Listener, printable
from ensemble_cli.core.files import write_text
from ensemble_cli.dataset.codes import likely_codes
from ensemble_cli.dataset.dataset import Dataset
from ensemble_cli.dataset.discovery import find_files
from ensemble_cli.dataset.survey.evidence import Evidence, paired
from ensemble_cli.dataset.survey.giveaways import giveaways
from ensemble_cli.metrics import Metric

_ADVICE = "check it against the competition's rules"

Ask = Callable[[str, str], str]  # a question and its default, to the answer


def init(place: Path, wishes: Wishes, config: Path, listener: Listener, ask: Ask | None) -> None:
    """`ask` is None where nobody can answer."""
    if config.exists():
        raise InputError(f"{config} exists, and is never overwritten. Name another with -o.")
    files, base = find_files(place), config.absolute().parent
    try:
        download = Download(files, wishes, base, listener)
    except UnknownTargetError as error:
        if not ask:
            raise
        listener.say(f"The columns are {some(error.columns, 30)}.")
        wishes = replace(wishes, targets=[ask("Which one is to be predicted?", error.columns[-1])])
        download = Download(files, wishes, base, listener)
    project, dataset, metric = download.read(wishes)
    chosen = Guess(metric.name, "as given")
    if not wishes.metric:
        guess = guess_metric(dataset, metric.name, download.sample)
        chosen = replace(guess, why=f"a guess, since {guess.why}; {_ADVICE}")
        if ask:
            project, dataset, metric = _asked(download, wishes, guess.value, ask)
            chosen = Guess(metric.name, "as answered")
    reading.describe(project, dataset, replace(metric, name=chosen.value), listener)
    targets = download.targets
    which = "targets are" if len(targets.value) > 1 else "target is"
    listener.say(f"The {which} {some(targets.value)}: {targets.why}.")
    listener.say(f"The metric is {chosen.value}: {chosen.why}.")
    download.describe()
    advice = [*_offered(download.extras, listener), *_advice(dataset, metric, listener)]
    write_text(config, _text(download, dataset, chosen, advice))


def _asked(download: Download, wishes: Wishes, guess: str, ask: Ask) -> Read:
    download.listener.say("The files do not show the metric. `ensemble list` has the names.")
    while True:
        answer = ask("How is the competition scored?", guess)
        try:
            return download.read(replace(wishes, metric=answer.strip()))
        except InputError as error:
            download.listener.say(str(error))


def _offered(extras: list[str], listener: Listener) -> list[str]:
    if not extras:
        return []
    listener.note(f"{some(extras)} has more labelled rows. To learn from them, see data.extra.")
    return [f"  # extra: {_value(extras)}  # more training rows, which are never scored"]


def _advice(dataset: Dataset, metric: Metric, listener: Listener) -> list[str]:
    """Settings that only the user can confirm, as commented lines under `data`."""
    workload, lines = dataset.workload, []
    if suspects := giveaways(
        Evidence(paired(workload.features, None, True), workload.target.as_one())
    ):
        listener.note(f"Alone, {some(suspects)} gives the target away. If it leaks, drop it.")
        lines.append(f"  # drop: {_value(suspects)}  # gives the target away")
    if codes := likely_codes(workload.features):
        listener.note(f"Numbers that may be codes: {some(codes)}. See data.categorical.")
        lines.append(f"  # categorical: {_value(codes)}  # if they are codes")
    if reading.shows_whole_numbers(dataset) and not metric.whole:
        listener.note("The sample has whole numbers. If the competition insists, see data.whole.")
        lines.append("  # whole: true  # if the competition takes only whole numbers")
    return lines


def _value(value: Any) -> str:
    """On one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(key)}: {_value(own)}" for key, own in value.items()) + "}"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list) else _scalar(value)


def _scalar(text: str | bool) -> str:
    """Bare where YAML would read it back unchanged, and else quoted."""
    if isinstance(text, bool):
        return str(text).lower()
    bare = re.fullmatch(r"[\w./][\w./@ -]*", text) and parse(text, "")[0] == text
    return text if bare else json.dumps(text, ensure_ascii=printable(text) != text)


def _text(download: Download, dataset: Dataset, metric: Guess[str], advice: list[str]) -> str:
    data, target, folds = download.data, download.targets, dataset.folds
    about_id = (
        "a key, whose columns stay features"
        if isinstance(data.get("id"), list)
        else "never a feature, unless it is a date"
    )
    remarks = {"target": f"  # {target.why}", "id": f"  # {about_id}"}
    lines = ["# Paths are relative to this file. Next: ensemble run", "data:"]
    lines += [
        f"  {key}: {_value(data[key])}{remarks.get(key, '')}" for key in data if key != "join"
    ]
    if joins := data.get("join"):
        lines += ["  join:", *(f"    - {_value(join)}" for join in joins)]
    lines += [
        *advice,
        f"task: {dataset.task.kind}",
        f"metric: {_scalar(metric.value)}  # {metric.why}",
        f"folds: {folds.text}  # {printable(folds.why)}",
    ]
    if download.models:
        return "\n".join([*lines, f"models: {_value(download.models)}", ""])
    lines += [
        "# time_limit: 600  # seconds; more time gives a better result",
        "",
        "# With no models, a built-in portfolio is trained. To choose your own:",
        "# models:",
        "#   lgbm: {type: lightgbm, params: {n_estimators: 2000}, early_stopping: 100}",
        "#   net: {type: neural_net}",
    ]
    return "\n".join(lines) + "\n"
