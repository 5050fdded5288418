"""One image's detections, as an application gets them."""

import importlib.util
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from annot.arrays import Floats, Ints
from annot.errors import SetupError
from annot.images.decoding import load_upright
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.rows import Annotation, Box
from annot.trainers.models.info import SCORE_FLOOR, ModelInfo
from annot.trainers.prediction.found import Found


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The objects in one image, from the highest score down.

    `xyxy` has shape (N, 4), in the pixels of the upright image, whose size is `size_wh`.
    `class_ids` are indices into `classes`, the model's own list. `all_predictions` also has the
    boxes below the model's threshold, which AP counts.
    """

    xyxy: Floats
    scores: Floats
    class_ids: Ints
    classes: list[str]
    size_wh: tuple[int, int]
    _source: Path | Image.Image
    threshold: float = 0
    all_predictions: Detections | None = None

    @classmethod
    def _from_found(
        cls,
        found: Found,
        info: ModelInfo,
        size_wh: tuple[int, int],
        source: Path | Image.Image,
        threshold: float | None,
    ) -> Detections:
        """Without a `threshold`, it is the model's, and that only hides the lower scores."""
        floor = min(SCORE_FLOOR, info.default_threshold) if threshold is None else threshold
        rows = np.flatnonzero(found.usable(info, floor))
        found = found.select(rows[np.argsort(-found.scores[rows], kind="stable")])
        xyxy = convert_boxes(
            found.clipped_boxes(), BoxFormat.XYXY_NORMALIZED, BoxFormat.XYXY, size_wh
        )
        scores = found.scores.astype(np.float64)
        every = cls(xyxy, scores, found.labels, info.classes, size_wh, source, floor)
        if threshold is not None:
            return every
        shown = every[scores >= info.default_threshold]
        return replace(shown, threshold=info.default_threshold, all_predictions=every)

    @property
    def labels(self) -> np.ndarray:
        """The name of each box's class."""
        return np.asarray(np.array(self.classes, dtype=str)[self.class_ids])

    @property
    def image(self) -> Image.Image:
        """The upright RGB image that the boxes are on. A file is read again."""
        source = self._source
        return source if isinstance(source, Image.Image) else load_upright(source)

    @property
    def annotations(self) -> list[Annotation]:
        """The boxes as a `Sample` takes them."""
        columns = self.labels.tolist(), self.xyxy.tolist(), self.scores.tolist()
        return [Annotation(label, Box(*xyxy), score=score) for label, xyxy, score in zip(*columns)]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: int | slice | ArrayLike) -> Self:
        """Some of the boxes: by a mask, indices or a slice."""
        rows = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        return replace(
            self,
            xyxy=self.xyxy[rows],
            scores=self.scores[rows],
            class_ids=self.class_ids[rows],
            all_predictions=None,
        )

    def __repr__(self) -> str:
        counts = Counter(self.labels.tolist()).most_common()
        found = ", ".join(f"{count} {label}" for label, count in counts)
        return f"<Detections in {self.size_wh[0]} x {self.size_wh[1]}: {found or 'none'}>"

    def draw(self) -> Image.Image:
        """A copy of the image with the boxes, their classes and their scores on it."""
        from annot.render.colors import class_colors
        from annot.render.drawing import draw_objects

        return draw_objects(self.image, self.size_wh, self.annotations, class_colors(self.classes))

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, for that package's annotators, trackers and zones."""
        if not importlib.util.find_spec("supervision"):
            raise SetupError("This needs the package: pip install supervision")
        import supervision

        return supervision.Detections(
            self.xyxy.copy(),
            confidence=self.scores.copy(),
            class_id=self.class_ids.copy(),
            data={"class_name": self.labels},
        )
