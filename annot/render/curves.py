"""Plots of a run's progress."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_DPI = 130
# A little room above 1 keeps the marker of a perfect score whole.
_METRIC_AXIS_TOP = 1.02

History = Sequence[Mapping[str, float]]


def save_curves(history: History, metric_names: Sequence[str], path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    loss_axes, metric_axes = figure.subplots(1, 2)
    _plot_by_epoch(loss_axes, history, ["loss"])
    loss_axes.set(title="Training loss", ylim=(0, None))
    _plot_by_epoch(metric_axes, history, metric_names)
    metric_axes.set(title="Validation", ylim=(0, _METRIC_AXIS_TOP))
    metric_axes.legend(frameon=False)
    figure.savefig(path, dpi=_DPI)


def _plot_by_epoch(axes: Axes, history: History, names: Sequence[str]) -> None:
    for name in names:
        rows = [row for row in history if name in row]
        epochs = [row["epoch"] for row in rows]
        axes.plot(epochs, [row[name] for row in rows], marker="o", markersize=3, label=name)
    axes.set_xlabel("epoch")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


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
