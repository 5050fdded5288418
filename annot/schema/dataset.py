"""The immutable, columnar `Dataset`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from annot.arrays import Floats, Ints, Mask, concatenated_ranges, to_numpy
from annot.errors import UsageError
from annot.findings import Finding, count_text, list_text
from annot.notebook import titled_table
from annot.schema import row_tables, tables
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.manifest import Manifest
from annot.schema.rows import Category, Sample
from annot.schema.rules import short_repr
from annot.schema.shape_transforms import move_shape_columns
from annot.schema.shapes import polygon_extents
from annot.schema.splits import NO_SPLIT, ordered_splits, split_name
from annot.settings import Names, name_list

if TYPE_CHECKING:
    import pandas

# Rows are much quicker to build in bulk, and iterating holds no more than this many.
_SAMPLES_AT_ONCE = 500


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images, annotations and categories as validated Arrow tables (see `schema.tables`).

    Annotations are kept in image order. `findings` is what reading repaired or left out, and
    `format` what it was read from. `predict` keeps its boxes of every score in `all_predictions`.
    Iterating or indexing builds `Sample` rows on demand. Every method that edits gives a new dataset.
    """

    images: pa.Table
    annotations: pa.Table
    categories: pa.Table
    manifest: Manifest = field(default_factory=Manifest)
    findings: tuple[Finding, ...] = ()
    format: str | None = None
    all_predictions: Dataset | None = None

    def __post_init__(self) -> None:
        images = tables.build_table(tables.IMAGES, self.images)
        annotations = tables.build_table(tables.ANNOTATIONS, self.annotations)
        categories = tables.build_table(tables.CATEGORIES, self.categories)
        tables.validate(images, annotations, categories)
        image_ids = annotations["image_id"].to_numpy()
        if (image_ids[1:] < image_ids[:-1]).any():
            annotations = tables.take_rows(annotations, image_ids.argsort(kind="stable"))
        vars(self).update(images=images, annotations=annotations, categories=categories)

    @classmethod
    def from_samples(
        cls, samples: Iterable[Sample], categories: Sequence[Category | str] | None = None
    ) -> Self:
        """Build a dataset from rows. Without `categories`, the classes are the labels, sorted."""
        return cls(*row_tables.tables_from(list(samples), categories))

    def __len__(self) -> int:
        return len(self.images)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Sample: ...

    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Self: ...

    def __getitem__(self, index: Any) -> Sample | Self:
        """A number gives one sample. A slice, numbers or a mask give a dataset of those images."""
        if isinstance(index, slice):
            return self.select_images(np.arange(len(self))[index])
        rows = to_numpy(index)
        if rows.ndim > 1 or (rows.size and rows.dtype.kind not in "biu"):
            raise TypeError(
                f"Index a dataset by number, slice, list of numbers or mask; got {short_repr(index)}"
            )
        if rows.ndim == 0:
            row = range(len(self))[rows.item()]
            return self._samples(row, row + 1)[0]
        return self.select_images(np.arange(len(self))[rows] if rows.size else rows)

    def where(self, predicate: Callable[[Sample], object]) -> Self:
        """The images for which `predicate` is true. The class list stays as it is."""
        return self.select_images(np.array([bool(predicate(sample)) for sample in self], bool))

    def map(self, edit: Callable[[Sample], Sample]) -> Self:
        """Each sample replaced by its edited copy. New labels join the end of the class list."""
        samples = [edit(sample) for sample in self]
        for sample in samples:
            if not isinstance(sample, Sample):
                raise UsageError(
                    f"The function given to map must return a Sample; got {short_repr(sample)}"
                )
        classes = row_tables.with_new_labels(self.classes, samples)
        images, annotations, categories = row_tables.tables_from(samples, classes)
        return replace(
            self,
            images=tables.with_columns(images, label_file=self.images["label_file"]),
            annotations=annotations,
            categories=categories,
            manifest=self.manifest.after("map"),
        )

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, len(self), _SAMPLES_AT_ONCE):
            yield from self._samples(start, min(start + _SAMPLES_AT_ONCE, len(self)))

    def batches(self, size: int) -> Iterator[Self]:
        """Consecutive parts of `size` images, which share this dataset's memory."""
        for start in range(0, len(self), size):
            stop = min(start + size, len(self))
            rows = slice(self.offsets[start], self.offsets[stop])
            yield self._derived(
                images=tables.take_rows(self.images, slice(start, stop)),
                annotations=tables.with_columns(
                    tables.take_rows(self.annotations, rows), image_id=self.image_ids[rows] - start
                ),
            )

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
    def scores(self) -> Floats:
        """The score of each annotation; NaN where it has none."""
        return np.asarray(self.annotations["score"].to_numpy())

    @cached_property
    def offsets(self) -> Ints:
        """Image i owns the annotations from `offsets[i]` up to `offsets[i + 1]`."""
        return np.append(0, np.bincount(self.image_ids, minlength=len(self)).cumsum())

    @property
    def sizes_wh(self) -> Floats:
        """Shape (images, 2); NaN where the size is unknown."""
        columns = (self.images[name].cast(pa.float64()) for name in ("width", "height"))
        return np.column_stack([column.to_numpy() for column in columns])

    @property
    def frames_wh(self) -> Floats:
        """The size of each annotation's image."""
        return self.sizes_wh.T.take(self.image_ids, axis=1).T

    @property
    def labelled(self) -> Mask:
        return np.asarray(self.images["labelled"])

    @property
    def has_pixels(self) -> Mask:
        """The images whose file was found and could be measured."""
        return np.asarray(pc.and_(self.images["file"].is_valid(), self.images["width"].is_valid()))

    @property
    def labels(self) -> pa.ChunkedArray:
        """The class name of each annotation."""
        return self.categories["name"].take(self.annotations["category_id"])

    def boxes(self, box_format: BoxFormat | str) -> Floats:
        """All boxes, shape (annotations, 4), in the named format."""
        # Each coordinate lies in one piece, which makes arithmetic on them several times faster.
        xyxy = np.stack(self._corners).T
        if box_format == BoxFormat.XYXY:
            return xyxy
        sizes = self.frames_wh if BoxFormat(box_format).full_scale else None
        return convert_boxes(xyxy, BoxFormat.XYXY, box_format, sizes)

    def has(self, column: str) -> Mask:
        """The boxes that have a value, or a raised flag, in this column."""
        values = self.annotations[column]
        return np.asarray(values if values.type == pa.bool_() else values.is_valid())

    def polygon_gaps(self) -> Floats:
        """How far each polygon's extent is from its box, in pixels; NaN without a polygon."""
        if not self.has("polygons").any():
            return np.full(len(self.annotations), np.nan)
        extents = map(polygon_extents, self.annotations["polygons"].chunks)
        gaps = np.concatenate(list(extents)) - self.boxes(BoxFormat.XYXY)
        return np.asarray(np.abs(gaps).max(axis=1))

    @cached_property
    def _corners(self) -> list[Floats]:
        return [self.annotations[name].to_numpy() for name in tables.CORNERS]

    def in_split(self, split: str | None) -> Mask:
        column = self.images["split"]
        return np.asarray(
            column.is_null() if split is None else pc.equal(column, split).fill_null(False)
        )

    def in_named_splits(self, names: Names) -> Mask:
        """The images of the split, or the splits, that a user named in any common spelling."""
        splits = self.splits
        if isinstance(names, str) and split_name(names) in splits:  # even if it has a comma
            return self.in_split(split_name(names))
        chosen = np.zeros(len(self), bool)
        for name in name_list(names) or [NO_SPLIT]:
            if split_name(name) not in splits:
                present = ", ".join(each or NO_SPLIT for each in splits)
                raise UsageError(f"There is no split {name!r}. The splits are: {present}.")
            chosen |= self.in_split(split_name(name))
        return chosen

    def select_split(self, split: Names) -> Self:
        return self.select_images(self.in_named_splits(split))

    def select_images(self, rows: ArrayLike) -> Self:
        """The images given by a mask or by distinct row numbers, with their annotations."""
        chosen = np.asarray(rows)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        if np.array_equal(chosen, np.arange(len(self))):
            return self
        counts = np.diff(self.offsets)[chosen]
        annotations = tables.take_rows(
            self.annotations, concatenated_ranges(self.offsets[:-1][chosen], counts)
        )
        return self._derived(
            images=tables.take_rows(self.images, chosen),
            annotations=tables.with_columns(
                annotations, image_id=np.arange(len(chosen)).repeat(counts)
            ),
        )

    def select_annotations(self, keep: Mask) -> Self:
        if keep.all():
            return self
        return self._derived(annotations=tables.take_rows(self.annotations, np.flatnonzero(keep)))

    def select_classes(self, keep: Mask) -> Self:
        """The classes given by a mask, with their annotations."""
        if keep.all():
            return self
        kept = self.select_annotations(keep[self.category_ids])
        renumbered = (keep.cumsum() - 1)[kept.category_ids]
        return self._derived(
            annotations=tables.with_columns(kept.annotations, category_id=renumbered),
            categories=tables.take_rows(self.categories, np.flatnonzero(keep)),
        )

    def with_images(self, **columns: Any) -> Self:
        return replace(self, images=tables.with_columns(self.images, **columns))

    def with_annotations(self, **columns: Any) -> Self:
        return replace(self, annotations=tables.with_columns(self.annotations, **columns))

    def with_boxes(self, boxes: ArrayLike, box_format: BoxFormat | str) -> Self:
        """New boxes. Polygons, masks, keypoints, rotations and areas move and scale with them."""
        xyxy = convert_boxes(boxes, box_format, BoxFormat.XYXY, self.frames_wh)
        placed = self.with_corners(xyxy)
        shapes = move_shape_columns(self.annotations, self.boxes(BoxFormat.XYXY), xyxy)
        return placed.with_annotations(**shapes) if shapes else placed

    def with_corners(self, xyxy: Floats, **columns: Any) -> Self:
        """New corners, and other annotation columns. Shapes that are not given stay where they are."""
        return self.with_annotations(**dict(zip(tables.CORNERS, xyxy.T)), **columns)

    def with_findings(self, findings: Iterable[Finding]) -> Self:
        return self._derived(findings=tuple(findings))

    def with_manifest(self, manifest: Manifest) -> Self:
        return self._derived(manifest=manifest)

    def _derived(self, **changes: Any) -> Self:
        """`replace`, for changes that cannot break a rule and so need no second validation."""
        copy = object.__new__(type(self))
        vars(copy).update({each.name: getattr(self, each.name) for each in fields(self)} | changes)
        return copy

    def to_pandas(self) -> pandas.DataFrame:
        """One row per box, with its image and class name. Corners are xyxy pixels."""
        table = self.images.select(["path", "split", "width", "height"]).take(self.image_ids)
        table = table.append_column("label", self.labels)
        for name in (*tables.CORNERS, "score", *tables.FLAGS, "image_id"):
            table = table.append_column(name, self.annotations[name])
        table = table.append_column("annotation_id", self.annotations["id"])
        table = table.append_column("file", self.images["file"].take(self.image_ids))
        return table.to_pandas()

    def __repr__(self) -> str:
        counts = zip((self.images, self.annotations, self.categories), ("image", "box", "class"))
        sizes = ", ".join(count_text(len(table), noun) for table, noun in counts)
        return f"<Dataset: {sizes} ({list_text(self.class_names, 5)})>"

    def _repr_html_(self) -> str:
        first = self.select_images(np.arange(min(len(self), 10))).to_pandas().head(10)
        first = first.drop(columns=["annotation_id", "file"])
        return titled_table(repr(self), first)
