"""Reading the several datasets that one command is given."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from annot.converters.options import ReadOptions
from annot.converters.reading.api import read_with
from annot.errors import DataError, UsageError
from annot.schema.dataset import Dataset

OWN = "-"
"""In the place of a path: this dataset has its own."""


def read_inputs(
    sources: Sequence[str], options: ReadOptions, image_dirs: Sequence[str], classes: Sequence[str]
) -> list[Dataset]:
    """`image_dirs` and `classes` have a path for each source, or one for those that lack their own."""

    @cache
    def alone(source: str) -> Dataset | None:
        try:
            return read_with(source, replace(options, skip_invalid=True))
        except DataError:
            return None

    def for_each(
        given: Sequence[str], flag: str, has_own: Callable[[Dataset], object]
    ) -> list[Path | None]:
        paths = [None if each == OWN else Path(each) for each in given]
        if len(paths) == len(sources):
            return paths
        if not any(paths):
            return [None] * len(sources)
        advice = f"Give {flag} once for each dataset, in order, with {OWN} for none."
        if len(paths) > 1:
            raise UsageError(advice)
        paths = [None if each and has_own(each) else paths[0] for each in map(alone, sources)]
        if not any(paths):
            raise UsageError(f"No dataset lacks what {flag} gives, so which is it for? {advice}")
        return paths

    folders = for_each(image_dirs, "--image-dir", lambda dataset: dataset.has_pixels.any())
    lists = for_each(classes, "--classes", _names_its_indices)
    alone.cache_clear()
    return [
        read_with(source, replace(options, image_dir=folder, classes=listed))
        for source, folder, listed in zip(sources, folders, lists)
    ]


def _names_its_indices(dataset: Dataset) -> bool:
    """Another list would give such a dataset's boxes other classes."""
    unnamed = any(finding.code == "class-unnamed" for finding in dataset.findings)
    return dataset.format in ("yolo", "darknet") and not unnamed
