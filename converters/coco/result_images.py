"""Finding the images of a results list in its ground truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from annot.arrays import Ints
from annot.converters.coco.ids import image_ids
from annot.converters.coco.result_records import ResultRecords, Sampled
from annot.converters.joining.image_keys import (
    IMAGES_READ,
    Candidates,
    ImageNames,
    Kind,
    Reading,
    choose_reading,
    refuse_namesakes,
)
from annot.converters.options import ReadOptions
from annot.converters.parsing.values import RecordError
from annot.errors import AmbiguityError
from annot.findings import Finding, listed
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT, split_name

# These tools number their tasks, and no model is trained on those numbers.
_TOOLS = {"cvat", "labelstudio", "labelstudio-min"}


class JoinedImages(NamedTuple):
    """`rows` has the truth's image, or -1, for each value of the `field` that names them.

    `by_ids` marks a list as pycocotools reads it.
    """

    field: str
    rows: Ints
    by_ids: bool
    sampled: Sampled
    findings: list[Finding]


def join_images(
    results: ResultRecords, truth: Dataset, options: ReadOptions, likely_split: str | None
) -> JoinedImages:
    named = results.all_have("file_name") and options.image_ids != "ids"
    field = "file_name" if named else "image_id"
    keys, sampled = results.keys(field).values, Sampled(results, field, truth)
    if not keys:
        return JoinedImages(field, np.zeros(0, np.int64), True, sampled, [])
    names = ImageNames(truth)
    candidates: dict[Kind, Candidates] = {}
    may_be_ids = not named and options.image_ids != "names"
    if may_be_ids and (options.image_ids == "ids" or _has_ids(truth)):
        candidates["ids"] = _with_ids(keys, truth)
    if options.image_ids != "ids":
        candidates["names"] = [names.fitting(key, is_stem=not named) for key in keys]
    if may_be_ids and "ids" not in candidates:
        candidates["positions"] = _with_ids(keys, truth)
    reading = choose_reading(
        candidates, truth, sampled.overlaps, split_name(options.split), likely_split
    )
    if "names" in candidates and (reading is None or reading.kind == "names"):
        refuse_namesakes(keys, candidates["names"], truth)
    if reading is None:
        raise RecordError(_no_match(field, keys, truth))
    by_ids = reading.kind == "ids"
    if named and _has_ids(truth):
        by_ids = _ids_agree(results, reading, truth, names, options)
    findings = _told(reading, field, candidates[reading.kind], options)
    return JoinedImages(field, reading.rows, by_ids, sampled, findings)


def _has_ids(truth: Dataset) -> bool:
    formats = set(truth.images["source_format"].unique().to_pylist())
    kept = truth.images["source_id"].to_pylist() == list(map(str, image_ids(truth)))
    return kept and _TOOLS.isdisjoint(formats)


def _with_ids(keys: Sequence[str | None], truth: Dataset) -> Candidates:
    rows: dict[str | None, list[int]] = {}
    for row, key in enumerate(image_ids(truth)):
        rows.setdefault(str(key), []).append(row)
    return [rows.get(key, ()) for key in keys]


def _ids_agree(
    results: ResultRecords,
    reading: Reading,
    truth: Dataset,
    names: ImageNames,
    options: ReadOptions,
) -> bool:
    """Whether `image_id` is the truth's id for `file_name`. Being its stem, as Ultralytics has it, is not."""
    ids, files = results.beside("file_name", "image_id"), results.keys("file_name").values
    agreeing = False
    for key, file, row, owners in zip(ids, files, reading.rows.tolist(), _with_ids(ids, truth)):
        if key is None or row < 0 or not owners or row in names.fitting(key, is_stem=True):
            continue
        if row not in owners and options.image_ids is None:
            raise AmbiguityError(
                f"The predictions give {file} the image_id {key}, which the ground truth gives to "
                f"{truth.images['path'][owners[0]]}. Choose with --image-ids names or --image-ids ids."
            )
        agreeing = agreeing or row in owners
    return agreeing


def _no_match(field: str, keys: list[str], truth: Dataset) -> str:
    mine, paths = listed(sorted(keys)), listed(truth.images["path"][:4].to_pylist())
    if field == "file_name":
        return f"its file names ({mine}) match none of the ground truth's ({paths})"
    if _has_ids(truth):
        ids = listed(truth.images["source_id"][:4].to_pylist())
        return f"its image ids ({mine}) match none of the ground truth's ids ({ids}) or names ({paths})"
    return (
        f"its image ids ({mine}) match none of the ground truth's names ({paths}). If they are "
        "those of a COCO copy, give that as the ground truth, or pass --image-ids ids if annot wrote it"
    )


def _told(
    reading: Reading, field: str, candidates: Candidates, options: ReadOptions
) -> list[Finding]:
    messages = []
    if reading.kind == "positions":
        messages.append(
            "image_id was read as the id that annot gives in a COCO copy, which the boxes confirm"
        )
    elif reading.kind == "names" and field == "image_id":
        messages.append("image_id was read as the name of the image")
    if options.split is None and any(len(rows) > 1 for rows in candidates):
        split = reading.split or NO_SPLIT
        messages.append(f"Image names or ids that several splits have were read as of {split}")
    return [Finding(IMAGES_READ, "info", message) for message in messages]
