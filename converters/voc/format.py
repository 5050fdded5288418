"""Reading and writing VOC XML. Polygons are supervision's `<polygon>` extension.

The devkit layout is written. Label files beside their images are read too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats, Ints, concatenated_ranges
from annot.converters.parsing.columns import concat_texts, join_lists, number_texts
from annot.converters.parsing.xml_files import (
    attributes_xml,
    children_xml,
    escape,
    root_tag,
    to_xml,
)
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.converters.spec import FLAGS, Feature, Format
from annot.converters.voc.image_sets import UNLABELLED_SETS, assign_splits
from annot.converters.voc.parsing import OFFSETS, ParsedFiles, SharedFields, settle_convention
from annot.converters.writing.job import Job, image_batches, image_stems, join_per_image
from annot.notes import Note, loss
from annot.runtime.parallel import in_processes
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.extras import unpack
from annot.schema.shapes import turned_box, vertices
from annot.schema.tables import ANNOTATIONS

WIDENED = loss("boxes-widened", "box", "under a pixel across widened to the devkit's minimum size")
_FILES_PER_TASK = 500  # that a worker parses at a time
_OFFSET_NOTES = {
    "devkit": "read as 1-based, so xmin and ymin move by -1; --voc-pixels plain keeps the numbers",
    "shifted": "read as Roboflow's, so all corners move by -1; --voc-pixels plain keeps the numbers",
}


def _detect(source: Source) -> str | None:
    tree = source.tree
    return next((f for f in tree.sample(".xml") if root_tag(tree.path(f)) == "annotation"), None)


def _read(draft: Draft) -> None:
    tree = draft.source.tree
    conventions = Counter[str]()
    groups = list(batched(draft.label_files(".xml"), _FILES_PER_TASK))
    options = draft.options.voc_pixels, draft.options.encoding
    tasks = [(list(map(tree.path, files)), *options) for files in groups]
    for batch, files in zip(in_processes(ParsedFiles, tasks), track(groups, "Reading VOC")):
        conventions.update(_add_files(draft, files, batch))
    draft.images.add_unlabelled()
    assign_splits(draft)
    draft.set_convention(" and ".join(sorted(conventions)) + " pixels")
    for name, message in _OFFSET_NOTES.items():
        draft.note(Note("voc-pixels", "file", message, "info"), count=conventions[name])


def _add_files(draft: Draft, files: Sequence[str], batch: ParsedFiles) -> list[str]:
    """Returns the convention of each file."""
    rows, conventions, counts = [], [], []
    for position, (file, document) in enumerate(zip(files, batch.documents)):
        with draft.record(file) as record:
            if isinstance(document, Exception):
                raise document
            if document is None:
                continue
            named, size, header, convention, count = document
            errors = batch.errors.get(position, ())
            record.boxes = count + len(errors)
            conventions.append(convention)
            counts.append(count)
            rows.append(-1)  # which drops its objects, should the image not be added
            image = draft.images.add_for_label_file(
                file, named, declared_size=size, expects_size=True, extras=header
            )
            rows[-1] = image.row
            for line, error in errors:
                with draft.box_record(image, line):
                    raise error
    if batch.shared:
        offsets = np.array([OFFSETS[name] for name in conventions], dtype=np.float64)
        shift = -offsets.T.repeat(counts, axis=1).T  # in column order, as the boxes are
        _add_objects(draft, batch, np.repeat(rows, counts), shift)
    return conventions


def _add_objects(draft: Draft, batch: ParsedFiles, images: Ints, shift: Floats) -> None:
    shared_ids = np.asarray(batch.shared_ids)
    shared = dict(zip(SharedFields._fields, zip(*batch.shared)))
    classes = np.array(list(map(draft.classes.id_of, shared.pop("name"))))[shared_ids]
    columns: dict[str, Any] = {
        name: pa.array(each, ANNOTATIONS.field(name).type).take(shared_ids)
        for name, each in shared.items()
    }
    for name, stated in (("score", batch.scores), ("polygons", batch.polygons)):
        if stated:
            columns[name] = list(map(stated.get, range(len(shared_ids))))
    corners = batch.corners
    boxes: Any = (
        list(batched(corners, 4)) if isinstance(corners, list) else np.reshape(corners, (-1, 4))
    )
    if batch.degrees:
        columns["rotation"] = [None] * len(shared_ids)
        for row, degrees in batch.degrees.items():
            boxes[row], columns["rotation"][row] = turned_box(boxes[row], degrees)
    draft.add_boxes(images, classes, boxes, BoxFormat.XYXY, np.asarray(batch.lines), columns, shift)


def _write(job: Job) -> None:
    batches = image_batches(job.dataset, "Writing VOC")
    job.write_files(file for batch in batches for file in _documents(job, batch))
    trainval: list[str] = []
    for name, part in job.splits():
        listed = list(zip(image_stems(part), part.images["labelled"].to_pylist()))
        labelled = [stem for stem, is_labelled in listed if is_labelled]
        job.write_lines(f"ImageSets/Main/{name}.txt", labelled)
        if unlabelled := [stem for stem, is_labelled in listed if not is_labelled]:
            job.write_lines(f"{UNLABELLED_SETS}/{name}.txt", unlabelled)
        if name in ("train", "val"):
            trainval += labelled
    if {"train", "val"} <= set(job.dataset.splits) and "trainval" not in job.dataset.splits:
        job.write_lines("ImageSets/Main/trainval.txt", trainval)
    job.write_class_list()
    job.place_images(job.dataset, "JPEGImages")


def _documents(job: Job, dataset: Dataset) -> Iterator[tuple[str, str]]:
    headers = list(map(dict, job.extras(dataset.images)))
    conventions = [settle_convention(header, job.options.voc_pixels) for header in headers]
    offsets = np.array([OFFSETS[name] for name in conventions], dtype=np.float64)
    bodies = join_per_image(dataset, _objects_xml(job, dataset, offsets[dataset.image_ids]))
    columns = (dataset.images[name].to_pylist() for name in ("path", "width", "height", "labelled"))
    for stem, header, body, path, width, height, labelled in zip(
        image_stems(dataset), headers, bodies, *columns
    ):
        if not labelled:
            continue
        yield (
            f"Annotations/{stem}.xml",
            f"<annotation{attributes_xml(header)}>\n"
            f"\t<filename>{escape(path.rpartition('/')[2])}</filename>\n"
            f"{children_xml(header, 1)}"
            f"\t<size>\n\t\t<width>{width}</width>\n\t\t<height>{height}</height>\n"
            f"\t\t<depth>{escape(header.get('#depth', '3'))}</depth>\n\t</size>\n"
            f"{body}</annotation>\n",
        )


def _objects_xml(job: Job, dataset: Dataset, offsets: Floats) -> pa.Array:
    """The `<object>` of each box. Common scripts find `<name>` and `<bndbox>` by position."""
    table = dataset.annotations.combine_chunks()
    corners = dataset.boxes(BoxFormat.XYXY) + offsets
    job.notes.add_boxes(WIDENED, dataset, (corners[:, 2:] < corners[:, :2]).any(axis=1))
    corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2])

    @cache
    def pose_and_tail(extras: str | None, occluded: bool) -> tuple[str, str]:
        fields = unpack(extras).get("voc", {})
        pose = to_xml("pose", fields.pop("pose", "Unspecified"), 2)
        if occluded or "occluded" in fields:
            fields["occluded"] = int(occluded)
        return pose, children_xml(fields, 2)

    def digit(flag: str) -> pa.Array:
        return pc.if_else(np.asarray(table[flag]), "1", "0")

    kept = list(map(pose_and_tail, table["extras"].to_pylist(), table["occluded"].to_pylist()))
    poses = pa.array([pose for pose, _ in kept], pa.string())
    tails = pa.array([tail for _, tail in kept], pa.string())
    scores = concat_texts(
        "\t\t<score>", table["score"].combine_chunks().cast(pa.string()), "</score>\n"
    )
    names = pa.array(map(escape, dataset.class_names), pa.string()).take(dataset.category_ids)
    x1, y1, x2, y2 = map(number_texts, corners.T)
    return concat_texts(
        *("\t<object>\n\t\t<name>", names, "</name>\n", poses),
        *("\t\t<truncated>", digit("truncated"), "</truncated>\n"),
        *("\t\t<difficult>", digit("difficult"), "</difficult>\n\t\t<bndbox>\n"),
        *("\t\t\t<xmin>", x1, "</xmin>\n\t\t\t<ymin>", y1, "</ymin>\n"),
        *("\t\t\t<xmax>", x2, "</xmax>\n\t\t\t<ymax>", y2, "</ymax>\n\t\t</bndbox>\n"),
        tails,
        scores.fill_null(""),
        _polygons_xml(table["polygons"].combine_chunks(), offsets[:, 0]),
        "\t</object>\n",
    )


def _polygons_xml(polygons: pa.Array, offsets: Floats) -> pa.Array:
    """The `<polygon>` elements of each box, whose corners are `<x1>`, `<y1>`, `<x2>` and so on."""
    rings = polygons.flatten()
    points, rows = vertices(polygons)
    counts = pc.list_value_length(rings).to_numpy()
    places = concatenated_ranges(
        np.zeros_like(counts), counts
    )  # of each coordinate within its ring
    max_points = counts.max(initial=0) // 2
    tags = pa.array([f"{axis}{n}>" for n in range(1, max_points + 1) for axis in "xy"], pa.string())
    numbers = number_texts((points + offsets[rows, None]).ravel())
    lines = concat_texts(
        concat_texts("\t\t\t<", tags).take(places),
        numbers,
        concat_texts("</", tags, "\n").take(places),
    )
    elements = concat_texts("\t\t<polygon>\n", join_lists(rings, lines, ""), "\t\t</polygon>\n")
    return join_lists(polygons, elements, "").fill_null("")


VOC = Format(
    name="voc",
    summary="Pascal VOC XML: devkit layout, labelImg, Roboflow",
    family="voc",
    box_format=BoxFormat.XYXY,
    holds=FLAGS | {Feature.SCORES, Feature.POLYGONS, Feature.EMPTY, Feature.UNLABELLED},
    detect=_detect,
    read=_read,
    write=_write,
    outlines="beside",
    label_files="per image, splits together",
    needs_sizes="always",
)
