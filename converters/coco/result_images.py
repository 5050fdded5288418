"""A first look at a results list, and finding its images in the ground truth."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.coco.annotations import id_columns, rotated_box_of
from annot.converters.coco.ids import image_ids
from annot.converters.joining import evidence
from annot.converters.joining.class_numbers import Votes, count_votes
from annot.converters.joining.image_keys import (
    IMAGES_READ,
    Candidates,
    ImageMapping,
    ImageNames,
    KeyKind,
    choose_image_mapping,
    refuse_ambiguous_names,
)
from annot.converters.options import ReadOptions
from annot.converters.parsing.columns import box_column, number_column
from annot.converters.parsing.json_files import JsonRecords, loads
from annot.converters.parsing.values import RecordError
from annot.converters.reading.box_guess import looks_normalized
from annot.errors import AmbiguityError
from annot.findings import EXAMPLES, Finding, list_text
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT

# These tools number their tasks, and no model is trained on those numbers.
_LABELLING_TOOLS = {"cvat", "labelstudio", "labelstudio-min"}


class Keys(NamedTuple):
    """The distinct values of a field, and which of them each record has; -1 for none."""

    values: list[str]
    of_records: Ints


class ResultRecords:
    def __init__(self, records: JsonRecords, fields: frozenset[str], box_format: BoxFormat) -> None:
        """`fields` are those that the first records have."""
        self.records = records
        self._box_format = box_format
        names = [name for name in ("file_name", "category_name") if name in fields]
        self._keys = {}
        for field, column in id_columns(records, "image_id", "category_id", *names).items():
            encoded = column.combine_chunks().dictionary_encode()
            indices = np.asarray(encoded.indices.fill_null(-1), np.int64)
            self._keys[field] = Keys(encoded.dictionary.to_pylist(), indices)

    def keys(self, field: str) -> Keys:
        return self._keys[field]

    def all_have(self, field: str) -> bool:
        return field in self._keys and bool((self._keys[field].of_records >= 0).all())

    def paired_values(self, field: str, other: str) -> list[str | None]:
        """For each value of one field, what the other holds in a record that has it."""
        keys, other_keys = self._keys[field], self._keys[other]
        rows = np.full(len(keys.values) + 1, -1)  # the last place is for records without the field
        rows[keys.of_records] = other_keys.of_records
        return [other_keys.values[row] if row >= 0 else None for row in rows[:-1].tolist()]

    def boxes(self, rows: Ints) -> tuple[Floats, Floats]:
        """Corners as the file scales them, and scores. NaN for what cannot be read."""
        text = b"[%s]" % b",".join(self.records.raws[row] for row in rows.tolist())
        records: list[dict[str, Any]] = loads(text)
        numbers = box_column([each.get("bbox") for each in records])
        xyxy = convert_boxes(numbers, self._box_format, BoxFormat.XYXY, np.ones((len(rows), 2)))
        for row in np.flatnonzero(np.isnan(xyxy).any(axis=1)).tolist():
            try:
                xyxy[row] = rotated_box_of(records[row])[0]
            except RecordError:
                continue
        return xyxy, np.nan_to_num(number_column([each.get("score") for each in records]), nan=1)


class BoxSample:
    """Some of a list's boxes, to try readings on. `field` is the one that names their images."""

    def __init__(self, results: ResultRecords, field: str, truth: Dataset) -> None:
        self._results = results
        self._image_keys = results.keys(field).of_records
        self._truth = truth

    @cached_property
    def _boxes(self) -> tuple[Ints, Floats, Floats]:
        rows = evidence.sample_boxes(self._image_keys, self._truth)
        return rows, *self._results.boxes(rows)

    def _predictions(self, images: Ints) -> evidence.PredictedBoxes:
        rows, xyxy, scores = self._boxes
        image_rows = images[self._image_keys[rows]]
        if looks_normalized(xyxy / 2):  # a corner may be the sum of two fractions
            xyxy = xyxy * np.tile(np.nan_to_num(self._truth.sizes_wh[image_rows], nan=1), 2)
        return evidence.PredictedBoxes(image_rows, xyxy, scores)

    def overlaps(self, images: Ints) -> Floats:
        """`images` has the truth's row for each value of the field."""
        rows, _, scores = self._boxes
        ious = evidence.nearest_true_boxes(self._predictions(images), self._truth)[1]
        return np.asarray(ious[evidence.confident_boxes(self._image_keys[rows], scores)])

    def votes(self, images: Ints) -> Votes:
        numbers, of_records = self._results.keys("category_id")
        known = [*numbers, ""]  # index -1 is for records without a number
        predicted = [known[row] for row in of_records[self._boxes[0]].tolist()]
        return count_votes(predicted, self._predictions(images), self._truth)


class JoinedImages(NamedTuple):
    """`rows` has the truth's image, or -1, for each value of the `field` that names them.

    `by_ids` says that the list has the truth's image ids, as pycocotools expects.
    """

    field: str
    rows: Ints
    by_ids: bool
    box_sample: BoxSample
    findings: list[Finding]


def join_images(
    results: ResultRecords, truth: Dataset, options: ReadOptions, likely_split: str | None
) -> JoinedImages:
    named = results.all_have("file_name") and options.image_ids != "ids"
    field = "file_name" if named else "image_id"
    keys = results.keys(field).values
    box_sample = BoxSample(results, field, truth)
    if not keys:
        return JoinedImages(field, np.zeros(0, np.int64), True, box_sample, [])
    names = ImageNames(truth)
    candidates: dict[KeyKind, Candidates] = {}
    may_be_ids = not named and options.image_ids != "names"
    if may_be_ids and (options.image_ids == "ids" or _has_ids(truth)):
        candidates["ids"] = _rows_by_id(keys, truth)
    if options.image_ids != "ids":
        candidates["names"] = [names.fitting(key, is_stem=not named) for key in keys]
    if may_be_ids and "ids" not in candidates:
        candidates["positions"] = _rows_by_id(keys, truth)
    reading = choose_image_mapping(
        candidates, truth, box_sample.overlaps, options.only_split, likely_split
    )
    if "names" in candidates and (reading is None or reading.kind == "names"):
        refuse_ambiguous_names(keys, candidates["names"], truth)
    if reading is None:
        raise RecordError(_describe_mismatch(field, keys, truth))
    by_ids = reading.kind == "ids"
    if named and _has_ids(truth):
        by_ids = _ids_agree(results, reading, truth, names, options)
    findings = _explain_reading(reading, field, candidates[reading.kind], options)
    return JoinedImages(field, reading.rows, by_ids, box_sample, findings)


def _has_ids(truth: Dataset) -> bool:
    formats = set(truth.images["source_format"].unique().to_pylist())
    kept = truth.images["source_id"].to_pylist() == list(map(str, image_ids(truth)))
    return kept and _LABELLING_TOOLS.isdisjoint(formats)


def _rows_by_id(keys: Sequence[str | None], truth: Dataset) -> Candidates:
    rows: dict[str | None, list[int]] = {}
    for row, key in enumerate(image_ids(truth)):
        rows.setdefault(str(key), []).append(row)
    return [rows.get(key, ()) for key in keys]


def _ids_agree(
    results: ResultRecords,
    reading: ImageMapping,
    truth: Dataset,
    names: ImageNames,
    options: ReadOptions,
) -> bool:
    """Whether `image_id` is the truth's id for `file_name`. Being its stem, as Ultralytics has it, is not."""
    ids = results.paired_values("file_name", "image_id")
    files = results.keys("file_name").values
    agreeing = False
    for key, file, row, id_rows in zip(ids, files, reading.rows.tolist(), _rows_by_id(ids, truth)):
        if key is None or row < 0 or not id_rows or row in names.fitting(key, is_stem=True):
            continue
        if row not in id_rows and options.image_ids is None:
            raise AmbiguityError(
                f"The predictions give {file} the image_id {key}, which the ground truth gives to "
                f"{truth.images['path'][id_rows[0]]}. Choose with --image-ids names or --image-ids ids."
            )
        agreeing = agreeing or row in id_rows
    return agreeing


def _describe_mismatch(field: str, keys: list[str], truth: Dataset) -> str:
    predicted = list_text(sorted(keys))
    first_images = truth.images[: EXAMPLES + 1]  # one more than is shown, so that "..." follows
    paths = list_text(first_images["path"].to_pylist())
    if field == "file_name":
        return f"its file names ({predicted}) match none of the ground truth's ({paths})"
    if _has_ids(truth):
        ids = list_text(first_images["source_id"].to_pylist())
        return f"its image ids ({predicted}) match none of the ground truth's ids ({ids}) or names ({paths})"
    return (
        f"its image ids ({predicted}) match none of the ground truth's names ({paths}). If they are "
        "those of a COCO copy, give that as the ground truth, or pass --image-ids ids if annot wrote it"
    )


def _explain_reading(
    reading: ImageMapping, field: str, candidates: Candidates, options: ReadOptions
) -> list[Finding]:
    messages = []
    if reading.kind == "positions":
        messages.append(
            "image_id was read as the id that annot gives in a COCO copy, which the boxes confirm"
        )
    elif reading.kind == "names" and field == "image_id":
        messages.append("image_id was read as the name of the image")
    if options.only_split is None and any(len(rows) > 1 for rows in candidates):
        split = reading.split or NO_SPLIT
        messages.append(f"Image names or ids that several splits have were read as of {split}")
    return [Finding(IMAGES_READ, "info", message) for message in messages]
