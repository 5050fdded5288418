"""Apple Create ML JSON. A box is given by its centre, in pixels."""

from collections.abc import Iterator
from typing import Any

from annot.converters.parsing import values
from annot.converters.parsing.json_files import load_object
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Outline, Source
from annot.converters.spec import Feature, Format
from annot.converters.writing.job import Job, in_batches
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

_NAMES, _OBJECTS = ("image", "imagefilename"), ("annotations", "annotation")
_SIDES = ("x", "y", "width", "height")


def _is_createml(outline: Outline) -> bool:
    named = not outline.keys.isdisjoint(_NAMES) and not outline.keys.isdisjoint(_OBJECTS)
    return outline.is_list and named and outline.keys.isdisjoint({"data", "annotator"})


def _detect(source: Source) -> str | None:
    return next((f for f in source.tree.sample(".json") if _is_createml(source.outline(f))), None)


def _read(draft: Draft) -> None:
    tree = draft.source.tree
    for file in draft.json_files(_is_createml):
        records = draft.source.json(file).records()
        # labelImg saves one file for each image, named after it.
        of_one_image = draft.source.finder.has_stem(file[:-5])
        split = tree.split_of_folder(file) if of_one_image else tree.split_of_file(file)
        for raw, line in track(records.each(), "Reading Create ML"):
            with draft.record(file, line) as record:
                entry = load_object(raw)
                listed = values.required(
                    entry, "annotation" if "annotation" in entry else "annotations"
                )
                objects = values.expect(listed or [], list, "annotations")
                record.boxes = len(objects)
                name = values.label(entry.get("image") or entry.get("imagefilename"), "image")
                rest = values.others(entry, *_NAMES, *_OBJECTS)
                image = draft.images.add(name, file, line, split=split, extras=rest)
                for each in objects:
                    with draft.box_record(image, line):
                        _add_object(draft, image, values.expect(each, dict, "an annotation"))


def _add_object(draft: Draft, image: ImageRecord, given: dict[str, Any]) -> None:
    sides = values.expect(values.required(given, "coordinates"), dict, "coordinates")
    draft.add_box(
        image,
        values.required(given, "label"),
        list(map(sides.get, _SIDES)),
        BoxFormat.CXCYWH,
        image.line,
        score=given.get("confidence"),
        extras=values.others(given, "label", "coordinates", "confidence"),
    )


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, name)
        job.write_records(f"{name}/annotations.json", _entries(job, part))


def _entries(job: Job, dataset: Dataset) -> Iterator[dict[str, Any]]:
    for batch in in_batches(dataset, "Writing Create ML"):
        boxes = iter(batch.boxes(BoxFormat.CXCYWH).tolist())
        for sample in batch:
            objects = [
                {"label": each.label, "coordinates": dict(zip(_SIDES, next(boxes)))}
                | ({} if each.score is None else {"confidence": each.score})
                | job.own(each)
                for each in sample.annotations
            ]
            yield {"image": sample.path, "annotations": objects, **job.own(sample)}


CREATEML = Format(
    name="createml",
    summary="Apple Create ML JSON",
    family="createml",
    box_format=BoxFormat.CXCYWH,
    holds=frozenset({Feature.SCORES, Feature.EMPTY}),
    detect=_detect,
    read=_read,
    write=_write,
)
