"""An evaluation as one HTML page that needs no server and no network."""

import base64
import html
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from annot.analysis.advice import advice
from annot.analysis.comparison import Comparison
from annot.analysis.evaluation import Evaluation
from annot.analysis.verdicts import MISTAKES, Verdict
from annot.media.output import staged_file
from annot.render import plots
from annot.render.crops import close_up
from annot.schema.dataset import Dataset
from annot.schema.errors import OutputError
from annot.schema.rows import Annotation

_SIGNATURE = '<meta name="generator" content="annot">'
_EXAMPLES = 8
_TRUE, _PREDICTED = (0, 200, 83), (255, 109, 0)


@dataclass(frozen=True)
class Page:
    """It shows itself in a notebook."""

    html: str

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Without `force`, only a page that annot wrote is replaced."""
        path = Path(path)
        if path.exists() and not force and _SIGNATURE.encode() not in path.read_bytes()[:500]:
            raise OutputError(
                f"{path} exists, and annot did not write it. Pass --force to replace it."
            )
        with staged_file(path) as file:
            file.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html)}" width="100%" height="720" style="border:0"></iframe>'


def report(evaluation: Evaluation, comparison: Comparison | None = None) -> Page:
    """Metrics, plots, and a gallery of the worst mistakes of each type."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("annot.render"), autoescape=True, trim_blocks=True
    )
    environment.filters["score"] = lambda value: (
        "-" if value is None or value < 0 else f"{value:.3f}"
    )
    galleries = [
        {
            "name": kind.label,
            "count": evaluation.errors[kind.name.lower()],
            "gain": evaluation.gains[kind],
            "examples": _gallery(evaluation, kind),
        }
        for kind in sorted(MISTAKES, key=lambda kind: -evaluation.gains[kind])
    ]
    return Page(
        environment.get_template("evaluation.html").render(
            result=evaluation.to_dict(),
            advice=advice(evaluation),
            comparison=comparison,
            galleries=galleries,
            curves=_address(plots.precision_recall(evaluation), "png"),
            confusion=_address(plots.confusion_matrix(evaluation), "png"),
            most_curves=plots.MOST_CURVES,
            most_confused=plots.MOST_CONFUSED,
        )
    )


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _annotation(dataset: Dataset, row: int) -> Annotation:
    image = int(dataset.image_ids[row])
    return dataset[image].annotations[row - dataset.offsets[image]]


def _gallery(evaluation: Evaluation, kind: Verdict) -> list[dict[str, Any]]:
    """The most confident wrong predictions, or the largest missed boxes."""
    truth, predictions = evaluation.paired.truth, evaluation.paired.predictions
    if kind is Verdict.MISSED:
        rows, badness = (
            np.flatnonzero(evaluation.true.verdicts == kind),
            truth.boxes("xywh")[:, 2:].prod(axis=1),
        )
    else:
        rows = np.flatnonzero(evaluation.counted & (evaluation.predicted.verdicts == kind))
        badness = predictions.annotations["score"].to_numpy()
    examples = []
    for row in rows[np.argsort(-badness[rows], kind="stable")[:_EXAMPLES]].tolist():
        partner = row if kind is Verdict.MISSED else int(evaluation.predicted.partners[row])
        true = _annotation(truth, partner) if partner >= 0 else None
        found = None if kind is Verdict.MISSED else _annotation(predictions, row)
        sample = truth[int(predictions.image_ids[row] if found else truth.image_ids[row])]
        outlines = [
            (each.box.xyxy, color) for each, color in ((true, _TRUE), (found, _PREDICTED)) if each
        ]
        content = io.BytesIO()
        close_up(sample, outlines, 260, context=1.6).save(content, "JPEG", quality=80)
        iou = float(evaluation.predicted.ious[row]) if true and found else None
        examples.append(
            {
                "picture": _address(content.getvalue(), "jpeg"),
                "path": sample.path,
                "true": true,
                "found": found,
                "iou": iou,
            }
        )
    return examples
