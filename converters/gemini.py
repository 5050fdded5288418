"""Gemini's `box_2d` answers, saved as one JSON file per image: y first, from 0 to 1000."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from annot.converters.parsing import values
from annot.converters.parsing.json_files import dumps, load_object
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format
from annot.converters.writing.fit import ROUNDING_TOLERANCE
from annot.converters.writing.job import Job, image_batches
from annot.files.names import stem_and_suffix
from annot.notes import loss
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset

ROUNDED = loss("boxes-rounded", "box", "moved by rounding to thousandths of the image")


def _detect(source: Source) -> str | None:
    return source.find_json(lambda outline: "box_2d" in outline.keys)


def _read(draft: Draft) -> None:

    for file in track(draft.label_files(".json"), "Reading Gemini boxes"):
        with draft.record(file) as record:
            document = draft.source.json(file)
            if "box_2d" not in document.names() and document.top != []:
                continue
            records = document.records()
            record.boxes = len(records.raws)
            image = draft.images.add_for_label_file(file)
            if not draft.source.tree.marker:  # Gemini gives no scores to tell its answers by
                image.author = "model"
            for raw, line in records.each():
                with draft.box_record(image, line):
                    _add_object(draft, image, load_object(raw), line)
    draft.images.add_unlabelled()


def _add_object(draft: Draft, image: ImageRecord, fields: dict[str, Any], line: int) -> None:
    draft.add_box(
        image,
        values.required(fields, "label"),
        values.required(fields, "box_2d"),
        BoxFormat.YXYX_1000,
        line,
        score=fields.get("score", fields.get("confidence")),
        extras=values.without_keys(fields, "label", "box_2d", "score", "confidence"),
    )


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, name)
        batches = image_batches(part, "Writing Gemini boxes")
        job.write_files(file for batch in batches for file in _documents(job, batch, name))


def _documents(job: Job, dataset: Dataset, folder: str) -> Iterator[tuple[str, bytes]]:
    rounded = dataset.boxes(BoxFormat.YXYX_1000).round()
    pixels = convert_boxes(rounded, BoxFormat.YXYX_1000, BoxFormat.XYXY, dataset.frames_wh)
    moved = (np.abs(pixels - dataset.boxes(BoxFormat.XYXY)) > ROUNDING_TOLERANCE).any(axis=1)
    job.notes.add_boxes(ROUNDED, dataset, moved)
    boxes = iter(rounded.astype(np.int64).tolist())
    for sample in dataset:
        objects = []
        for annotation, box in zip(sample.annotations, boxes):
            fields = {"box_2d": box, "label": annotation.label}
            if annotation.score is not None:
                fields["score"] = annotation.score
            objects.append(fields | job.extras_of(annotation))
        if sample.labelled:
            yield f"{folder}/{stem_and_suffix(sample.path)[0]}.json", dumps(objects)


GEMINI = Format(
    name="gemini",
    summary="Gemini box_2d JSON, one file per image",
    family="gemini",
    box_format=BoxFormat.YXYX_1000,
    holds=frozenset({Feature.SCORES, Feature.EMPTY, Feature.UNLABELLED}),
    detect=_detect,
    read=_read,
    write=_write,
    label_files="per image",
    needs_sizes="for boxes",
)
