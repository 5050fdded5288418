"""Reading the datasets that an operation is given, each with its own images and class list."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.errors import DataError, UsageError
from annot.logs import findings_not_logged
from annot.schema.dataset import Dataset

PerInput = str | os.PathLike[str] | Sequence[str | os.PathLike[str] | None] | None
"""One path for the datasets that lack their own, or a list with a path or None for each dataset."""


def with_class_list(options: ReadOptions, class_list: str | os.PathLike[str] | None) -> ReadOptions:
    """For the functions whose own `classes` hides the reading option of that name."""
    return options if class_list is None else replace(options, classes=Path(class_list))


def read_inputs(
    sources: Sequence[Data],
    options: ReadOptions,
    image_dir: PerInput = None,
    classes: PerInput = None,
) -> list[Dataset]:
    @cache
    def read_unaided(index: int) -> Dataset | None:
        """What a source has by itself, if it can be read so."""
        try:
            with findings_not_logged():
                return ensure_dataset(sources[index], replace(options, skip_invalid=True))
        except DataError:
            return None

    def path_for_each(
        given: PerInput, flag: str, has_own: Callable[[Dataset], bool]
    ) -> list[Path | None]:
        paths = _as_paths(given)
        if len(paths) == len(sources):
            return paths
        if not any(paths):
            return [None] * len(sources)
        advice = f"Give {flag} once for each dataset, in order, with - (in Python, None) for none."
        if len(paths) > 1:
            raise UsageError(advice)

        def lacks_own(index: int) -> bool:
            if isinstance(sources[index], Dataset):
                return False
            dataset = read_unaided(index)
            return dataset is None or not has_own(dataset)

        paths = [paths[0] if lacks_own(index) else None for index in range(len(sources))]
        if not any(paths):
            raise UsageError(f"No dataset lacks what {flag} gives, so which is it for? {advice}")
        return paths

    image_dirs = path_for_each(image_dir, "--image-dir", _has_images)
    class_lists = path_for_each(classes, "--classes", _has_class_list)
    read_unaided.cache_clear()
    return [
        ensure_dataset(source, replace(options, image_dir=folder, classes=class_list))
        for source, folder, class_list in zip(sources, image_dirs, class_lists)
    ]


def _as_paths(given: PerInput) -> list[Path | None]:
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        return [Path(given)]
    return [None if each is None else Path(each) for each in given]


def _has_images(dataset: Dataset) -> bool:
    return bool(dataset.has_pixels.any())


def _has_class_list(dataset: Dataset) -> bool:
    """Whether it names its class indices. Another list would give its boxes other classes."""
    unnamed = any(finding.code == "class-unnamed" for finding in dataset.findings)
    return dataset.format in ("yolo", "darknet") and not unnamed
