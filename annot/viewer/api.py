"""Opening a run, a dataset, or a dataset with predictions in the FiftyOne App."""

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.errors import DataError
from annot.evaluation.api import evaluation_of
from annot.evaluation.inputs import load_predictions, load_truth
from annot.evaluation.options import ThresholdOptions
from annot.findings import counted
from annot.logs import logger
from annot.runs import Run
from annot.runtime.garbage import paused_gc
from annot.runtime.ports import LOOPBACK, free_port
from annot.viewer.contents import Contents
from annot.viewer.database import connect
from annot.viewer.loading import load

_USUAL_PORT = 5151


@dataclass(frozen=True)
class Viewer:
    """FiftyOne's own dataset and session. `session` and `url` are None without the App."""

    dataset: Any
    session: Any = None
    url: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.dataset.name, "images": len(self.dataset), "url": self.url}


def view(
    data: Data | Run,
    predictions: Data | None = None,
    *,
    name: str | None = None,
    app: bool = True,
    browser: bool = True,
    port: int | None = None,
    threshold: float | None = None,
    reading: ReadOptions = ReadOptions(),
) -> Viewer:
    """Load the data, worst images first, and serve the App on loopback until the process ends.

    The same data opens the same FiftyOne dataset, with its tags.
    """
    whole, used = load_truth(data, reading)
    truth, evaluation = whole.select_images(used), None
    if (found := load_predictions(data, predictions, truth, reading)) is not None:
        evaluation = evaluation_of(
            truth, found, reading.split, ThresholdOptions(threshold=threshold)
        )
        truth, used = evaluation.paired.truth, used & whole.labelled
    elif reading.split:
        truth = truth.select_split(reading.split)
    shown = used & np.any([whole.in_split(split) for split in truth.splits], axis=0)
    absent = ~truth.has_pixels
    if absent.all():
        raise DataError("None of the image files was found. --image-dir says where they are.")
    if absent.any():
        logger.warning(
            "%s not shown, for want of a readable file", counted(int(absent.sum()), "image")
        )
    location = data.run if isinstance(data, Run) else data
    stem = Path(location).resolve().stem if isinstance(location, str | Path) else "annot"
    with paused_gc():
        connect()
        dataset = load(Contents(whole, np.flatnonzero(shown), truth, evaluation), name, stem)
    if not app:
        return Viewer(dataset)
    import fiftyone as fo
    from fiftyone.core.utils import SuppressLogging

    port = port or free_port(_USUAL_PORT)
    with SuppressLogging(), contextlib.redirect_stdout(sys.stderr):
        session = fo.launch_app(dataset, address=LOOPBACK, port=port, remote=not browser)
    return Viewer(dataset, session, f"http://{LOOPBACK}:{port}")
