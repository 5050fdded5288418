"""The plots of reports, as PNG."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

_DPI = 130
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
