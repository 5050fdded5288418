"""The immutable, columnar `Dataset`."""

import copy
import html
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from annot.schema import row_tables, tables
from annot.schema.box_formats import BoxFormat, Floats, Ints, Mask, convert_boxes
from annot.schema.errors import UsageError
from annot.schema.findings import Finding, counted, listed
from annot.schema.manifest import Manifest
from annot.schema.rows import Category, Sample
from annot.schema.splits import NO_SPLIT, ordered_splits, split_name

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images, annotations and categories as validated Arrow tables (see `schema.tables`).

    Annotations are kept in image order. `findings` is what reading repaired or left out, and
    `format` what it was read from.
    Iterating or indexing builds `Sample` rows on demand.
    """

    images: pa.Table
    annotations: pa.Table
    categories: pa.Table
    manifest: Manifest = field(default_factory=Manifest)
    findings: tuple[Finding, ...] = ()
    format: str | None = None

    def __post_init__(self) -> None:
        images = tables.build_table(tables.IMAGES, self.images)
        annotations = tables.build_table(tables.ANNOTATIONS, self.annotations)
        categories = tables.build_table(tables.CATEGORIES, self.categories)
        tables.validate(images, annotations, categories)
        owners = annotations["image_id"].to_numpy()
        if (np.diff(owners) < 0).any():
            annotations = annotations.take(owners.argsort(kind="stable"))
            annotations = tables.with_columns(annotations, id=np.arange(len(owners)))
        object.__setattr__(self, "images", images)
        object.__setattr__(self, "annotations", annotations)
        object.__setattr__(self, "categories", categories)

    @classmethod
    def from_samples(
        cls, samples: Iterable[Sample], categories: Sequence[Category | str] | None = None
    ) -> Self:
        """Build a dataset from rows. Without `categories`, the classes are the labels, sorted."""
        return cls(*row_tables.tables_from(list(samples), categories))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Sample:
        row = range(len(self))[index]
        return self._samples(row, row + 1)[0]

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, len(self), 1000):
            yield from self._samples(start, min(start + 1000, len(self)))

    def _samples(self, start: int, stop: int) -> list[Sample]:
        annotations = self.annotations[self.offsets[start] : self.offsets[stop]]
        return row_tables.samples_from(self.images[start:stop], annotations, self.class_names)

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.categories["name"].to_pylist())

    @property
    def classes(self) -> list[Category]:
        return row_tables.categories_from(self.categories)

    @property
    def splits(self) -> list[str | None]:
        """The splits that have images; None stands for the images outside any."""
        return ordered_splits(self.images["split"].unique().to_pylist())

    @cached_property
    def image_ids(self) -> Ints:
        """The image of each annotation."""
        return np.asarray(self.annotations["image_id"])

    @cached_property
    def category_ids(self) -> Ints:
        """The class of each annotation."""
        return np.asarray(self.annotations["category_id"])

    @cached_property
    def offsets(self) -> Ints:
        """Image i owns the annotations from `offsets[i]` up to `offsets[i + 1]`."""
        return np.searchsorted(self.image_ids, np.arange(len(self) + 1))

    @property
    def sizes_wh(self) -> Floats:
        """Shape (images, 2); NaN where the size is unknown."""
        sides = [self.images[name].cast(pa.float64()).to_numpy() for name in ("width", "height")]
        return np.column_stack(sides)

    @property
    def labels(self) -> pa.ChunkedArray:
        """The class name of each annotation."""
        return self.categories["name"].take(self.annotations["category_id"])

    def boxes(self, box_format: BoxFormat | str) -> Floats:
        """All boxes, shape (annotations, 4), in the named format."""
        xyxy = np.column_stack([self.annotations[name].to_numpy() for name in tables.CORNERS])
        sizes = self.sizes_wh[self.image_ids] if BoxFormat(box_format).full_scale else None
        return convert_boxes(xyxy, BoxFormat.XYXY, box_format, sizes)

    def in_split(self, split: str | None) -> Mask:
        column = self.images["split"]
        return np.asarray(
            column.is_null() if split is None else pc.equal(column, split).fill_null(False)
        )

    def select_split(self, split: str) -> Self:
        """The images of one split, in any usual spelling."""
        name = split_name(split)
        if name not in self.splits:
            present = ", ".join(each or NO_SPLIT for each in self.splits)
            raise UsageError(f"There is no split {split!r}. The splits are: {present}.")
        return self.select_images(self.in_split(name))

    def select_images(self, rows: ArrayLike) -> Self:
        """The images given by a mask or by distinct row numbers, with their annotations."""
        chosen = np.asarray(rows)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        if np.array_equal(chosen, np.arange(len(self))):
            return self
        renumbered = np.full(len(self), -1)
        renumbered[chosen] = np.arange(len(chosen))
        owners = renumbered[self.image_ids]
        annotations = tables.with_columns(self.annotations, image_id=owners).filter(owners >= 0)
        return replace(self, images=self.images.take(chosen), annotations=annotations)

    def select_annotations(self, keep: Mask) -> Self:
        return self if keep.all() else replace(self, annotations=self.annotations.filter(keep))

    def select_classes(self, keep: Mask) -> Self:
        """The classes given by a mask, with their annotations."""
        if keep.all():
            return self
        renumbered = (keep.cumsum() - 1)[self.category_ids]
        annotations = tables.with_columns(self.annotations, category_id=renumbered)
        kept = annotations.filter(keep[self.category_ids])
        return replace(self, annotations=kept, categories=self.categories.filter(keep))

    def with_images(self, **columns: Any) -> Self:
        return replace(self, images=tables.with_columns(self.images, **columns))

    def with_annotations(self, **columns: Any) -> Self:
        return replace(self, annotations=tables.with_columns(self.annotations, **columns))

    def with_boxes(self, boxes: ArrayLike, box_format: BoxFormat | str) -> Self:
        xyxy = convert_boxes(boxes, box_format, BoxFormat.XYXY, self.sizes_wh[self.image_ids])
        return self.with_annotations(**dict(zip(tables.CORNERS, xyxy.T)))

    def with_findings(self, findings: Iterable[Finding]) -> Self:
        return self._relabelled("findings", tuple(findings))

    def with_manifest(self, manifest: Manifest) -> Self:
        return self._relabelled("manifest", manifest)

    def _relabelled(self, name: str, value: object) -> Self:
        """A copy that shares the tables, which need no second validation."""
        twin = copy.copy(self)
        object.__setattr__(twin, name, value)
        return twin

    def to_pandas(self) -> "pandas.DataFrame":
        """One row per box, with its image and class name. Corners are xyxy pixels."""
        table = self.images.select(["path", "split", "width", "height"]).take(self.image_ids)
        table = table.append_column("label", self.labels)
        for name in (*tables.CORNERS, "score", *tables.FLAGS, "image_id"):
            table = table.append_column(name, self.annotations[name])
        return table.to_pandas()

    def __repr__(self) -> str:
        counts = zip((self.images, self.annotations, self.categories), ("image", "box", "class"))
        sizes = ", ".join(counted(len(table), noun) for table, noun in counts)
        return f"<Dataset: {sizes} ({listed(self.class_names, 5)})>"

    def _repr_html_(self) -> str:
        first = self.select_images(np.arange(min(len(self), 10))).to_pandas().head(10)
        return f"<p>{html.escape(repr(self))}</p>{first.to_html(index=False)}"
