"""The report's charts, as addresses that hold their SVG.

No text of the user's comes here: matplotlib lacks most scripts' glyphs, and reads $ as a formula.
"""

import base64
import functools
import io
from collections.abc import Callable

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pbg_rs.report.curves import Curves
from pbg_rs.report.pairs import Pairs

_BLUE, _ORANGE, _GREEN, _INK, _GREY = "#2563a8", "#d9731a", "#2b8a6e", "#1c2430", "#66707f"
_DENSITY = LinearSegmentedColormap.from_list("density", ["#d5e3f3", _BLUE, "#0b2442"])
_BINS = 60
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c3c9d2",
    "axes.labelcolor": _INK,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef0f3",
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "legend.frameon": False,
    "svg.hashsalt": "pbg_rs",  # equal charts are then equal files
}


def _chart[Data](draw: Callable[[Axes, Data], None]) -> Callable[[Data], str]:
    @functools.wraps(draw)
    def render(data: Data) -> str:
        svg = io.BytesIO()
        with matplotlib.style.context(_STYLE, after_reset=True):
            figure = Figure(figsize=(5, 3.1), layout="constrained")
            axes = figure.add_subplot()
            draw(axes, data)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, columnspacing=1)
            figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

    return render


@_chart
def loss(axes: Axes, curves: Curves) -> None:
    _plot_epochs(axes, curves, curves.loss, _BLUE)
    axes.set_ylabel("loss per edge")


@_chart
def valid_mrr(axes: Axes, curves: Curves) -> None:
    _plot_epochs(axes, curves, curves.valid_mrr, _GREEN)
    axes.set_ylabel("filtered MRR")


@_chart
def scores(axes: Axes, pairs: Pairs) -> None:
    bins = _bins(np.concatenate([pairs.true, pairs.false]))
    _histogram(axes, pairs.true, bins, _BLUE, "true")
    _histogram(axes, pairs.false, bins, _ORANGE, "false")
    _mark(axes.axvline, "γ2", pairs.limit)
    if pairs.margin is not None and pairs.limit is not None:
        _mark(axes.axvline, "γ1 + γ2", pairs.margin + pairs.limit, ":")
    axes.set(xlabel="f", ylabel="share of triples")


@_chart
def margins(axes: Axes, pairs: Pairs) -> None:
    _histogram(axes, pairs.gaps, _bins(pairs.gaps), _GREEN, "margin")
    axes.axvline(0, color=_GREY, linewidth=0.8)
    _mark(axes.axvline, "γ1", pairs.margin, "-.")
    axes.set(xlabel="f(false) − f(true)", ylabel="share of pairs")


@_chart
def score_against_margin(axes: Axes, pairs: Pairs) -> None:
    xs, ys = _bins(pairs.true), _bins(pairs.gaps)
    counts, *_ = np.histogram2d(_clip(pairs.true, xs), _clip(pairs.gaps, ys), [xs, ys])
    scale = LogNorm(1, max(counts.max(), 10))
    mesh = axes.pcolormesh(xs, ys, counts.T, cmap=_DENSITY, norm=scale, rasterized=True)
    axes.figure.colorbar(mesh, label="pairs", format="{x:,.0f}").outline.set_visible(False)
    axes.use_sticky_edges = False  # so that a mark beyond the data does not lie on the frame
    axes.axhline(0, color=_GREY, linewidth=0.8)
    _mark(axes.axhline, "γ1", pairs.margin, "-.")
    _mark(axes.axvline, "γ2", pairs.limit)
    axes.set(xlabel="f(true)", ylabel="f(false) − f(true)")


@_chart
def reliability(axes: Axes, bins: list[dict[str, float]]) -> None:
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":", label="perfect")
    points = ([part[key] for part in bins] for key in ("probability", "true"))
    axes.plot(*points, color=_BLUE, marker="o", markersize=4, label="this model")
    axes.set(xlabel="probability given", ylabel="share that is true")


def _plot_epochs(axes: Axes, curves: Curves, values: dict[int, float], colour: str) -> None:
    marker = "o" if len(values) <= 40 else ""
    axes.plot(list(values), list(values.values()), color=colour, marker=marker, markersize=3)
    best, saved = curves.best_epoch, curves.saved_epoch
    if best is not None:
        axes.plot(best, values[best], "o", color=_ORANGE, label=f"best: epoch {best:,}")
    if saved is not None:
        axes.axvline(saved, color=_GREY, linestyle=":", label=f"this checkpoint: epoch {saved:,}")
    margin = 0.04 * max(curves.loss)
    axes.set(xlabel="epoch", xlim=(1 - margin, max(curves.loss) + margin))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def _bins(values: np.ndarray) -> np.ndarray:
    """Over all but the extremes, a few of which would squeeze the rest into one bin."""
    low, high = np.quantile(values, [0.0005, 0.9995])
    count = int(np.clip(np.sqrt(len(values)), 10, _BINS))
    room = 0.0 if low < high else max(abs(low), 1) / 2  # a collapsed model has one score
    return np.linspace(low - room, high + room, count + 1)


def _clip(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return values.clip(bins[0], bins[-1])


def _histogram(axes: Axes, values: np.ndarray, bins: np.ndarray, colour: str, label: str) -> None:
    shares = np.histogram(_clip(values, bins), bins)[0] / len(values)
    axes.stairs(
        shares, bins, fill=True, facecolor=(colour, 0.3), edgecolor=colour, lw=1.1, label=label
    )
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def _mark(line: Callable[..., object], name: str, value: float | None, style: str = "--") -> None:
    if value is not None:
        line(value, color=_INK, linestyle=style, linewidth=1, label=f"{name} = {value:.4g}")
