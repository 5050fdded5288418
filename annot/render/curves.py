"""Plots of a run's progress."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

_DPI = 130


def save_curves(history: Sequence[Mapping[str, float]], path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = {"Training loss": ["loss"], "Validation": ["AP", "AP50", "accuracy", "IoU"]}
    for axes, (title, names) in zip(figure.subplots(1, 2), panels.items()):
        for name in (name for name in names if name in history[-1]):
            points = [(row["epoch"], row[name]) for row in history if name in row]
            axes.plot(*zip(*points), marker="o", markersize=3, label=name)
        axes.set(title=title, xlabel="epoch", ylim=(0, 1.02 if len(names) > 1 else None))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=_DPI)


def save_range_test(
    rates: Sequence[float], losses: Sequence[float], suggested: float, path: Path
) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(rates, losses)
    axes.axvline(suggested, color="tab:red", linestyle="--", label=f"suggested: {suggested:.1e}")
    axes.set(title="Learning-rate range test", xlabel="learning rate", ylabel="smoothed loss")
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=_DPI)
