"""Apple Create ML JSON. A box is given by its centre, in pixels."""

from collections.abc import Iterator
from typing import Any

from annot.converters.parsing import values
from annot.converters.parsing.json_files import load_object
from annot.converters.plugin import (
    BoxFormat,
    Dataset,
    Draft,
    Feature,
    Format,
    ImageRecord,
    Job,
    Outline,
)
from annot.converters.writing.job import image_batches
from annot.runtime.progress import track

_IMAGE_KEYS = ("image", "imagefilename")
_OBJECT_KEYS = ("annotations", "annotation")
_BOX_KEYS = ("x", "y", "width", "height")
# Label Studio's tasks have an image and annotations too.
_LABEL_STUDIO_KEYS = ("data", "annotator")


def _is_createml(outline: Outline) -> bool:
    return (
        outline.is_list
        and not outline.keys.isdisjoint(_IMAGE_KEYS)
        and not outline.keys.isdisjoint(_OBJECT_KEYS)
        and outline.keys.isdisjoint(_LABEL_STUDIO_KEYS)
    )


def _read(draft: Draft) -> None:
    tree = draft.source.tree
    for file in draft.json_files(_is_createml):
        records = draft.source.json(file).records()
        # labelImg saves one file for each image, named after it.
        of_one_image = draft.source.finder.has_stem(file[: -len(".json")])
        split = tree.split_of_folder(file) if of_one_image else tree.split_of_file(file)
        for raw, line in track(records.each(), "Reading Create ML"):
            with draft.record(file, line) as record:
                entry = load_object(raw)
                key = "annotation" if "annotation" in entry else "annotations"
                objects = values.expect(values.required(entry, key) or [], list, "annotations")
                record.boxes = len(objects)
                name = values.parse_label(entry.get("image") or entry.get("imagefilename"), "image")
                rest = values.without_keys(entry, *_IMAGE_KEYS, *_OBJECT_KEYS)
                image = draft.images.add(name, file, line, split=split, extras=rest)
                for each in objects:
                    with draft.box_record(image, line):
                        _add_object(draft, image, values.expect(each, dict, "an annotation"))


def _add_object(draft: Draft, image: ImageRecord, given: dict[str, Any]) -> None:
    box = values.expect(values.required(given, "coordinates"), dict, "coordinates")
    draft.add_box(
        image,
        values.required(given, "label"),
        list(map(box.get, _BOX_KEYS)),
        BoxFormat.CXCYWH,
        image.line,
        score=given.get("confidence"),
        extras=values.without_keys(given, "label", "coordinates", "confidence"),
    )


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, name)
        job.write_records(f"{name}/annotations.json", _entries(job, part))


def _entries(job: Job, dataset: Dataset) -> Iterator[dict[str, Any]]:
    for batch in image_batches(dataset, "Writing Create ML"):
        boxes = iter(batch.boxes(BoxFormat.CXCYWH).tolist())
        for sample in batch:
            objects = []
            for annotation, box in zip(sample.annotations, boxes):
                fields: dict[str, Any] = {
                    "label": annotation.label,
                    "coordinates": dict(zip(_BOX_KEYS, box)),
                }
                if annotation.score is not None:
                    fields["confidence"] = annotation.score
                objects.append(fields | job.extras_of(annotation))
            yield {"image": sample.path, "annotations": objects, **job.extras_of(sample)}


CREATEML = Format(
    name="createml",
    summary="Apple Create ML JSON",
    family="createml",
    box_format=BoxFormat.CXCYWH,
    holds=frozenset({Feature.SCORES, Feature.EMPTY}),
    detect=lambda source: source.find_json(_is_createml),
    read=_read,
    write=_write,
)
