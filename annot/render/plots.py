"""The plots of reports, as PNG."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annot.evaluation.ranking import RECALL_LEVELS
from annot.evaluation.result import Evaluation
from annot.render.colors import class_colors
from annot.render.text import font_properties
from annot.schema.box_formats import BoxFormat
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset

MOST_CURVES, MOST_CONFUSED = 12, 20


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=130)
    return content.getvalue()


def _axes(size: tuple[float, float]) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _commonest(evaluation: Evaluation, most: int) -> list[int]:
    counts = class_counts(evaluation.paired.truth)
    return sorted(
        index for index in np.argsort(-counts, kind="stable")[:most].tolist() if counts[index]
    )


def precision_recall(evaluation: Evaluation) -> bytes:
    names = evaluation.paired.truth.class_names
    colors, (figure, axes) = class_colors(names), _axes((6.4, 4.6))
    shown = _commonest(evaluation, MOST_CURVES)
    lines = [
        axes.plot(
            RECALL_LEVELS, evaluation.curves[i].precisions(), color=np.divide(colors[names[i]], 255)
        )[0]
        for i in shown
    ]
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.25)
    legend = figure.legend(lines, ["."] * len(lines), loc="outside right center", frameon=False)
    for text, index in zip(legend.get_texts(), shown):
        text.update(font_properties(names[index]))
    return _png(figure)


def confusion_matrix(evaluation: Evaluation) -> bytes:
    """Shaded by each true class's share, with the counts written in."""
    names, whole = evaluation.paired.truth.class_names, evaluation.confusion_matrix
    shown = [*_commonest(evaluation, MOST_CONFUSED), len(names)]
    table, (figure, axes) = whole[np.ix_(shown, shown)], _axes((6.4, 5.4))
    shares = table / whole[shown].sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(table).tolist():
        color = "white" if shares[row, column] > 0.55 else "black"
        axes.text(
            column,
            row,
            str(table[row, column]),
            ha="center",
            va="center",
            color=color,
            fontsize=min(10, 140 / len(shown)),
        )
    axes.set(xlabel="predicted", ylabel="true")
    labels = [font_properties(name) for name in (*(names[index] for index in shown[:-1]), "(none)")]
    texts = [each["text"] for each in labels]
    axes.set_xticks(range(len(shown)), texts, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(shown)), texts)
    for axis in (axes.xaxis, axes.yaxis):
        for tick, label in zip(axis.get_ticklabels(), labels):
            tick.update(label)
    return _png(figure)


def box_sizes(dataset: Dataset) -> bytes:
    sides, (figure, axes) = dataset.boxes(BoxFormat.XYWH)[:, 2:].clip(min=1), _axes((6.4, 4.6))
    edges = np.geomspace(1, sides.max(initial=10) * 1.05, 60)
    counts = np.histogram2d(sides[:, 1], sides[:, 0], [edges, edges])[0]
    figure.colorbar(
        axes.pcolormesh(edges, edges, np.where(counts > 0, counts, np.nan), cmap="viridis"),
        label="boxes",
    )
    axes.set(xscale="log", yscale="log", xlabel="width in pixels", ylabel="height in pixels")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25)
    return _png(figure)


def box_positions(dataset: Dataset) -> bytes:
    centres, (figure, axes) = dataset.boxes(BoxFormat.CXCYWH_NORMALIZED)[:, :2], _axes((6.4, 4.6))
    counts = np.histogram2d(centres[:, 1], centres[:, 0], 24, [[0, 1], [0, 1]])[0]
    figure.colorbar(
        axes.imshow(counts, extent=(0, 1, 1, 0), aspect="auto", cmap="viridis"), label="box centres"
    )
    axes.set(xlabel="share of the width", ylabel="share of the height")
    return _png(figure)
