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

# Only so many of the commonest classes are plotted.
MAX_CURVES = 12
MAX_CONFUSION_CLASSES = 20
_DPI = 130
# From this share up, a cell of the confusion matrix is dark enough to need white text.
_DARK_CELL = 0.55
# The counts in its cells have this font size, or less if a row would then exceed its points.
_CELL_FONT_SIZE, _ROW_POINTS = 10, 140
_SIZE_BIN_EDGES, _POSITION_BINS = 60, 24


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=_DPI)
    return content.getvalue()


def _new_figure(size_inches: tuple[float, float] = (6.4, 4.6)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size_inches, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _commonest_classes(dataset: Dataset, limit: int) -> list[int]:
    counts = class_counts(dataset)
    commonest = np.argsort(-counts, kind="stable")[:limit].tolist()
    return sorted(index for index in commonest if counts[index])


def precision_recall(evaluation: Evaluation) -> bytes:
    names = evaluation.aligned.truth.class_names
    colors = class_colors(names)
    shown = _commonest_classes(evaluation.aligned.truth, MAX_CURVES)
    figure, axes = _new_figure()
    lines = []
    for index in shown:
        color = np.divide(colors[names[index]], 255)
        lines += axes.plot(RECALL_LEVELS, evaluation.curves[index].precisions(), color=color)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.25)
    # Names are set afterwards, each with a font that has its letters.
    legend = figure.legend(lines, ["."] * len(lines), loc="outside right center", frameon=False)
    for text, index in zip(legend.get_texts(), shown):
        text.update(font_properties(names[index]))
    return _png(figure)


def confusion_matrix(evaluation: Evaluation) -> bytes:
    """Shaded by each true class's share, with the counts written in."""
    names = [*evaluation.aligned.truth.class_names, "(none)"]
    shown = [*_commonest_classes(evaluation.aligned.truth, MAX_CONFUSION_CLASSES), len(names) - 1]
    rows = evaluation.confusion_matrix[shown]
    counts = rows[:, shown]
    shares = counts / rows.sum(axis=1, keepdims=True).clip(min=1)
    figure, axes = _new_figure((6.4, 5.4))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    font_size = min(_CELL_FONT_SIZE, _ROW_POINTS / len(shown))
    for row, column in np.argwhere(counts).tolist():
        color = "white" if shares[row, column] > _DARK_CELL else "black"
        count = str(counts[row, column])
        axes.text(column, row, count, ha="center", va="center", color=color, fontsize=font_size)
    axes.set(xlabel="predicted", ylabel="true")
    labels = [font_properties(names[index]) for index in shown]
    texts = [label["text"] for label in labels]
    axes.set_xticks(range(len(shown)), texts, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(shown)), texts)
    for axis in (axes.xaxis, axes.yaxis):
        for tick, label in zip(axis.get_ticklabels(), labels):
            tick.update(label)
    return _png(figure)


def box_sizes(dataset: Dataset) -> bytes:
    sizes_wh = dataset.boxes(BoxFormat.XYWH)[:, 2:].clip(min=1)
    # The axes span at least ten pixels, and end a little past the largest box.
    edges = np.geomspace(1, sizes_wh.max(initial=10) * 1.05, _SIZE_BIN_EDGES)
    counts = np.histogram2d(sizes_wh[:, 1], sizes_wh[:, 0], [edges, edges])[0]
    figure, axes = _new_figure()
    heatmap = axes.pcolormesh(edges, edges, np.where(counts > 0, counts, np.nan), cmap="viridis")
    figure.colorbar(heatmap, label="boxes")
    axes.set(xscale="log", yscale="log", xlabel="width in pixels", ylabel="height in pixels")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25)
    return _png(figure)


def box_positions(dataset: Dataset) -> bytes:
    centres = dataset.boxes(BoxFormat.CXCYWH_NORMALIZED)[:, :2]
    counts = np.histogram2d(centres[:, 1], centres[:, 0], _POSITION_BINS, [[0, 1], [0, 1]])[0]
    figure, axes = _new_figure()
    heatmap = axes.imshow(counts, extent=(0, 1, 1, 0), aspect="auto", cmap="viridis")
    figure.colorbar(heatmap, label="box centres")
    axes.set(xlabel="share of the width", ylabel="share of the height")
    return _png(figure)
