"""Puts the charts and tables into the page."""

import logging
import warnings
from importlib import resources

import jinja2
from matplotlib import rc_context, rcParamsDefault

from ensemble_cli.core.events import duration, printable
from ensemble_cli.core.numbers import as_gain, as_score
from ensemble_cli.outputs.report import error_charts as errors
from ensemble_cli.outputs.report import member_charts as members
from ensemble_cli.outputs.report.drawing import STYLE
from ensemble_cli.outputs.report.findings import Findings

logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)

_SECTIONS = {
    "submitted": (members.gains,),
    "members": (members.weights, members.losses, members.cost, members.climb),
    "diversity": (members.correlations, members.averaging),
    "errors": (
        errors.targets,
        errors.folds,
        errors.roc,
        errors.calibration,
        errors.confusion,
        errors.residuals,
        errors.votes,
        errors.shift,
        members.importance,
    ),
}


def render(found: Findings) -> str:
    # A notebook's own style must not reach the page. Glyphs that matplotlib's font lacks are
    # no fault either, since the browser draws the text.
    style = {key: value for key, value in rcParamsDefault.items() if key != "backend"} | STYLE
    with rc_context(style), warnings.catch_warnings(action="ignore"):
        charts = {
            name: [c for draw in own if (c := draw(found))] for name, own in _SECTIONS.items()
        }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"score": as_score, "gain": as_gain, "duration": duration}
    page = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = environment.from_string(page)
    rows = found.ranked.reset_index().to_dict("records")
    chosen = next(row for row in rows if row["submitted"])
    return printable(template.render(found=found, charts=charts, rows=rows, chosen=chosen))
