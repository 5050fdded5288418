"""What annot saves beside a model's weights. Reading it does not need torch."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from annot.errors import SetupError
from annot.schema.rows import Category
from annot.trainers.settings import Precision

INFO_FILE = "detector.json"
DEFAULT_THRESHOLD = 0.3
SCORE_FLOOR = 0.001
"""Metrics need nearly every prediction; below this score they no longer change."""


class ModelInfo(msgspec.Struct):
    """`family` is a name in the registry, and `class_ids` are the data's own category ids."""

    family: str
    classes: list[str]
    class_ids: list[str | None]
    size_wh: tuple[int, int] | None = None
    backbone: str | None = None
    threshold: float | None = None
    precision: Precision | None = None

    @classmethod
    def for_classes(
        cls, family: str, classes: Sequence[Category], backbone: str | None = None
    ) -> Self:
        names = [category.name for category in classes]
        ids = [category.source_id for category in classes]
        return cls(family, names, ids, backbone=backbone)

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        try:
            return msgspec.json.decode(Path(folder, INFO_FILE).read_bytes(), type=cls)
        except (OSError, ValueError) as error:
            raise SetupError(f"The model {folder} could not be loaded: {error}") from error

    def save(self, folder: Path) -> None:
        (folder / INFO_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @property
    def default_threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold
