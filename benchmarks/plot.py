"""Bandwidth as a share of the copy's, for each operator and rival."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.report import headline
from benchmarks.rivals import COMPILED, EAGER, KERNEL, REFERENCE, SKIP_NORM
from benchmarks.sweep import Result
from benchmarks.workload import ROW_OPERATORS

_COLOURS = {
    KERNEL: "#0b62a4",
    COMPILED: "#e68a00",
    EAGER: "#f3c786",
    REFERENCE: "#a5a5a5",
    SKIP_NORM: "#5c5c5c",
}
_BAR = 0.17
_LABEL_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}


def plot(results: Sequence[Result], path: Path) -> None:
    chosen = [result for result in headline(results) if result.case.has_default_codes]
    shapes = list(dict.fromkeys(result.case.shape for result in chosen))
    figure = Figure(figsize=(10, 5.2), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(shapes), sharex=True, sharey=True, squeeze=False)[0]
    for axes, shape in zip(panels, shapes, strict=True):
        for place, (rival, colour) in enumerate(_COLOURS.items()):
            shares = {}
            for row, operator in enumerate(ROW_OPERATORS):
                group = [r for r in chosen if (r.case.operator, r.case.shape) == (operator, shape)]
                if times := [r.over_copy(rival) for r in group if rival in r.seconds]:
                    shares[row + (place - 1.5) * _BAR] = 1 / geometric_mean(times)
            bars = axes.barh(list(shares), list(shares.values()), _BAR, color=colour, label=rival)
            axes.bar_label(bars, fmt="{:.0%}", padding=2, fontsize=8, bbox=_LABEL_BACKING)
        axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
        axes.set_title("{}×{}".format(*shape))
        axes.set_yticks(range(len(ROW_OPERATORS)), ROW_OPERATORS)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.1)
    panels[0].invert_yaxis()
    figure.suptitle("Bandwidth as a share of a plain copy's (longer is faster)")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(path)
