"""Gemini's `box_2d` answers, saved as one JSON file per image: y first, from 0 to 1000."""

from collections.abc import Iterator

import numpy as np

from annot.converters.parsing import values
from annot.converters.parsing.json_files import dumps, load_object
from annot.converters.reading.draft import Draft, add_unlabelled_images
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format
from annot.converters.writing.fit import SAME
from annot.converters.writing.job import Job, in_batches
from annot.files.names import split_suffix
from annot.notes import loss
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset

ROUNDED = loss("boxes-rounded", "box", "moved by rounding to thousandths of the image")


def _detect(source: Source) -> str | None:
    return next(
        (f for f in source.tree.sample(".json") if "box_2d" in source.outline(f).keys), None
    )


def _read(draft: Draft) -> None:
    tree = draft.source.tree
    author = None if tree.marker else "model"  # Gemini gives no scores to tell its answers by
    for file in track(draft.label_files(".json"), "Reading Gemini boxes"):
        with draft.record(file) as record:
            document = draft.source.json(file)
            if "box_2d" not in document.names() and document.top != []:
                continue
            records = document.records()
            record.boxes = len(records.raws)
            image = draft.images.add_for(file, split=tree.split_of_folder(file), author=author)
            for raw, line in records.each():
                with draft.box_record(image, line):
                    each = load_object(raw)
                    draft.add_box(
                        image,
                        values.required(each, "label"),
                        values.required(each, "box_2d"),
                        BoxFormat.YXYX_1000,
                        line,
                        score=each.get("score", each.get("confidence")),
                        extras=values.others(each, "label", "box_2d", "score", "confidence"),
                    )
    add_unlabelled_images(draft)


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, name)
        batches = in_batches(part, "Writing Gemini boxes")
        job.write_files(file for batch in batches for file in _documents(job, batch, name))


def _documents(job: Job, dataset: Dataset, folder: str) -> Iterator[tuple[str, bytes]]:
    rounded = dataset.boxes(BoxFormat.YXYX_1000).round()
    pixels = convert_boxes(rounded, BoxFormat.YXYX_1000, BoxFormat.XYXY, dataset.frames_wh)
    job.notes.add_boxes(
        ROUNDED, dataset, (np.abs(pixels - dataset.boxes(BoxFormat.XYXY)) > SAME).any(axis=1)
    )
    boxes = iter(rounded.astype(np.int64).tolist())
    for sample in dataset:
        objects = [
            {"box_2d": next(boxes), "label": each.label}
            | ({} if each.score is None else {"score": each.score})
            | job.own(each)
            for each in sample.annotations
        ]
        if sample.labelled:
            yield f"{folder}/{split_suffix(sample.path)[0]}.json", dumps(objects)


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
