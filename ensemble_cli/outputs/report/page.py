"""Puts the charts and tables into the page."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jinja2
from matplotlib import rc_context, rcParamsDefault

from ensemble_cli.core.events import duration, printable
from ensemble_cli.core.numbers import as_gain, as_score
from ensemble_cli.ensemble.explaining.columns import as_figure, in_words
from ensemble_cli.ensemble.explaining.explanation import Explanation
from ensemble_cli.outputs.report import error_charts as errors
from ensemble_cli.outputs.report import explanation
from ensemble_cli.outputs.report import member_charts as members
from ensemble_cli.outputs.report.drawing import STYLE
from ensemble_cli.outputs.report.findings import Findings

logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)

_SECTIONS = {
    "submitted": (members.gains,),
    "members": (members.weights, members.losses, members.cost, members.climb),
    "diversity": (members.correlations, members.averaging),
    "relies": (members.importance,),
    "errors": (
        errors.targets,
        errors.folds,
        errors.roc,
        errors.calibration,
        errors.confusion,
        errors.residuals,
        errors.votes,
        errors.shift,
    ),
}


@contextmanager
def _drawing() -> Iterator[None]:
    # A notebook's own style must not reach the page. Glyphs that matplotlib's font lacks are
    # no fault either, since the browser draws the text.
    style = {key: value for key, value in rcParamsDefault.items() if key != "backend"} | STYLE
    with rc_context(style), warnings.catch_warnings(action="ignore"):
        yield


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"score": as_score, "gain": as_gain, "duration": duration}
    environment.filters |= {"words": in_words, "figure": as_figure}
    return environment.get_template(name)


def render(found: Findings) -> str:
    with _drawing():
        charts = {
            name: [c for draw in own if (c := draw(found))] for name, own in _SECTIONS.items()
        }
    rows = found.shown.reset_index().to_dict("records")
    chosen = next(row for row in rows if row["submitted"])
    page = _template("page.html").render(found=found, charts=charts, rows=rows, chosen=chosen)
    return printable(page)


def with_explanation(page: str, found: Explanation) -> str:
    """Fills in a run's page. Drawing all of it again would need the run's blending again."""
    values: dict[str, Any] = {"found": found, "segments": found.segments.to_dict("records")}
    if found.sample:
        with _drawing():
            values |= {"bars": explanation.bars(found), "effects": explanation.effects(found)}
    parts = _template("explanation.html").make_module(values)
    for name in ("relies", "errs") if found.sample else ("errs",):
        before, start, rest = page.partition(f'<section id="{name}">')
        if start:
            filling = printable(getattr(parts, name)())
            page = "".join([before, start, filling, *rest.partition("</section>")[1:]])
    return page
