"""Opening a run, a dataset, or a dataset with predictions in the FiftyOne App."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from annot.auditing.options import AuditOptions
from annot.converters.options import Data, ReadOptions
from annot.errors import DataError, require_extra
from annot.evaluation.options import ThresholdOptions
from annot.findings import count_text
from annot.logs import logger
from annot.runs import Run
from annot.runtime.garbage import paused_gc
from annot.runtime.ports import LOOPBACK
from annot.schema.dataset import Dataset
from annot.viewer.app import check_app_port, launch_app
from annot.viewer.contents import read_contents
from annot.viewer.database import connect
from annot.viewer.loading import load_dataset
from annot.viewer.patches import PatchSync


@dataclass(frozen=True)
class Viewer:
    """FiftyOne's own dataset and session. `session` and `url` are None without the App."""

    dataset: Any
    session: Any = None
    url: str | None = None

    def add_embeddings(self, embedder: str | None = None) -> None:
        """Make the App's scatter plot and its search for similar images and objects work.

        `embedder` is a DINOv2 checkpoint; by default facebook/dinov2-small.
        """
        require_extra("train")
        from annot.trainers.embeddings.embedder import Embedder
        from annot.viewer.embeddings import add_embeddings

        add_embeddings(self.dataset, Embedder(embedder))
        if self.session:
            with suppress(RuntimeError):  # the App is still starting, and will find them then
                self.session.refresh()

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.dataset.name, "images": len(self.dataset), "url": self.url}


def view(
    data: Data | Run,
    predictions: Data | Run | None = None,
    *,
    name: str | None = None,
    app: bool = True,
    browser: bool = True,
    port: int | None = None,
    embeddings: bool = False,
    min_score: float = AuditOptions.min_score,
    include_training: bool = False,
    thresholds: ThresholdOptions = ThresholdOptions(),
    reading: ReadOptions = ReadOptions(skip_invalid=True),
) -> Viewer:
    """Load the data, worst images first, and serve the App on loopback until the process ends.

    The same data opens the same FiftyOne dataset, with its tags. `name` is its name there. Without
    `app` the data is only loaded, and without `browser` no window opens. With `embeddings`, the App
    can also plot the set and search it for similar images and objects. The proposed fixes are
    those of `audit`, with the same `min_score` and `include_training`.
    """
    if embeddings:
        require_extra("train")
    if app:
        check_app_port(port)
    auditing = AuditOptions(min_score=min_score, include_training=include_training)
    contents = read_contents(data, predictions, thresholds, auditing, reading)
    _check_image_files(contents.truth)
    with paused_gc():
        connect()
        dataset = load_dataset(contents, name, _name_prefix(data))
    if embeddings:
        Viewer(dataset).add_embeddings()
    if not app:
        return Viewer(dataset)
    PatchSync(dataset).keep_running()
    session = launch_app(dataset, port, browser)
    return Viewer(dataset, session, f"http://{LOOPBACK}:{session.server_port}")


def _check_image_files(dataset: Dataset) -> None:
    missing = int((~dataset.has_pixels).sum())
    if missing == len(dataset):
        raise DataError("None of the image files was found. --image-dir says where they are.")
    if missing:
        logger.warning("%s without a readable file not shown", count_text(missing, "image"))


def _name_prefix(data: Data | Run) -> str:
    location = data.run if isinstance(data, Run) else data
    return Path(location).resolve().stem if isinstance(location, str | Path) else "annot"
