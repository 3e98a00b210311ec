"""The look that all charts share."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy import format_float_positional

from ensemble_cli.core.events import printable

INK, MUTED, FAINT, ACCENT, SECOND = "#1f2933", "#8793a1", "#e4e8ec", "#1d6fb8", "#d9772b"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ensemble",
    "text.parse_math": False,  # a `$` in a name is just a dollar
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titley": 1.0,
    "grid.color": FAINT,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}
_WIDTH, _NAME_LENGTH = 5.2, 22


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: str
    key: Sequence[tuple[str, str]] = ()  # each line's colour and name


def short(name: object) -> str:
    text = " ".join(printable(name).split())
    return text if len(text) <= _NAME_LENGTH else f"{text[:12]}…{text[-9:]}"


def _number(value: float, _: object) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        is_round = size > 1e3 and value % (size / 2) == 0  # or the year 2000 would be 2k
        if abs(value) >= (size if is_round else 10 * size):
            return f"{value / size:.4g}{unit}"
    return format_float_positional(round(value, 12) + 0, 6, fractional=False, trim="-")


def canvas(
    x: str, y: str = "", height: float = 3.2, left: float = 0.85, bottom: float = 0.55
) -> Axes:
    """Margins are fixed, in inches: measuring the text would take most of the report's time."""
    box = (left / _WIDTH, bottom / height, 1 - (left + 0.3) / _WIDTH, 1 - (bottom + 0.12) / height)
    axes = Figure((_WIDTH, height)).add_axes(box)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_number))
    axes.set(xlabel=printable(x), ylabel=printable(y))
    axes.xaxis.set_label_coords(0.5, -0.32 / (box[3] * height))
    axes.yaxis.set_label_coords(-(left - 0.17) / (box[2] * _WIDTH), 0.5)
    return axes


def margin_for(names: Iterable[object]) -> float:
    return 0.25 + 0.085 * max(len(short(name)) for name in names)


def named_rows(names: list[Any], x: str) -> Axes:
    """A row for each name, the first on top."""
    axes = canvas(x, height=0.85 + 0.24 * len(names), left=margin_for(names))
    axes.set(yticks=[], ylim=(len(names) - 0.4, -0.6))
    label_rows(axes, names)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return axes


def label_rows(axes: Axes, names: list[Any], size: float = 10) -> None:
    # Plain text is several times cheaper to draw than ticks.
    for row, name in enumerate(names):
        place = axes.get_yaxis_transform()
        axes.text(-0.02, row, short(name), transform=place, ha="right", va="center", size=size)


def finish(axes: Axes, title: str, caption: str, key: Sequence[tuple[str, str]] = ()) -> Chart:
    text, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    unwanted = dict.fromkeys(("Date", "Creator", "Type", "Format"))
    FigureCanvasSVG(figure).print_svg(text, metadata=unwanted)
    svg = text.getvalue()
    return Chart(title, caption, svg[svg.index("<svg") :], key)
