"""Writing the VOC devkit layout."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats, spans
from annot.converters.parsing.columns import joined, joined_lists, number_texts
from annot.converters.parsing.xml_files import attributes_xml, children_xml, escape, to_xml
from annot.converters.voc.image_sets import UNLABELLED_SETS
from annot.converters.voc.pixels import OFFSETS, settle_convention
from annot.converters.writing.job import Job, in_batches, per_image, stems
from annot.notes import loss
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.extras import unpack
from annot.schema.shapes import vertices

WIDENED = loss("boxes-widened", "box", "under a pixel across widened to the devkit's least size")


def write(job: Job) -> None:
    batches = in_batches(job.dataset, "Writing VOC")
    job.write_files(file for batch in batches for file in _documents(job, batch))
    trainval: list[str] = []
    for name, part in job.splits():
        listed = list(zip(stems(part), part.images["labelled"].to_pylist()))
        labelled = [stem for stem, is_labelled in listed if is_labelled]
        job.write_lines(f"ImageSets/Main/{name}.txt", labelled)
        if unlabelled := [stem for stem, is_labelled in listed if not is_labelled]:
            job.write_lines(f"{UNLABELLED_SETS}/{name}.txt", unlabelled)
        trainval += labelled if name in ("train", "val") else []
    if {"train", "val"} <= set(job.dataset.splits) and "trainval" not in job.dataset.splits:
        job.write_lines("ImageSets/Main/trainval.txt", trainval)
    job.write_class_list()
    job.place_images(job.dataset, "JPEGImages")


def _documents(job: Job, dataset: Dataset) -> Iterator[tuple[str, str]]:
    headers = list(map(dict, job.extras(dataset.images)))
    conventions = [settle_convention(header, job.options.voc_pixels) for header in headers]
    offsets = np.array([OFFSETS[name] for name in conventions], dtype=np.float64)
    bodies = per_image(dataset, _objects(job, dataset, offsets[dataset.image_ids]))
    columns = (dataset.images[name].to_pylist() for name in ("path", "width", "height", "labelled"))
    for stem, header, body, path, width, height, labelled in zip(
        stems(dataset), headers, bodies, *columns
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


def _objects(job: Job, dataset: Dataset, offsets: Floats) -> pa.Array:
    """The `<object>` of each box. Common scripts find `<name>` and `<bndbox>` by position."""
    table = dataset.annotations.combine_chunks()
    corners = dataset.boxes(BoxFormat.XYXY) + offsets
    job.notes.add_boxes(WIDENED, dataset, (corners[:, 2:] < corners[:, :2]).any(axis=1))
    corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2])

    @cache
    def own(extras: str | None, occluded: bool) -> tuple[str, str]:
        fields = unpack(extras).get("voc", {})
        pose = to_xml("pose", fields.pop("pose", "Unspecified"), 2)
        if occluded or "occluded" in fields:
            fields["occluded"] = int(occluded)
        return pose, children_xml(fields, 2)

    def digit(flag: str) -> pa.Array:
        return pc.if_else(np.asarray(table[flag]), "1", "0")

    kept = list(map(own, table["extras"].to_pylist(), table["occluded"].to_pylist()))
    poses, tails = (pa.array([each[part] for each in kept], pa.string()) for part in (0, 1))
    scores = joined("\t\t<score>", table["score"].combine_chunks().cast(pa.string()), "</score>\n")
    names = pa.array(map(escape, dataset.class_names), pa.string()).take(dataset.category_ids)
    x1, y1, x2, y2 = map(number_texts, corners.T)
    return joined(
        *("\t<object>\n\t\t<name>", names, "</name>\n", poses),
        *("\t\t<truncated>", digit("truncated"), "</truncated>\n"),
        *("\t\t<difficult>", digit("difficult"), "</difficult>\n\t\t<bndbox>\n"),
        *("\t\t\t<xmin>", x1, "</xmin>\n\t\t\t<ymin>", y1, "</ymin>\n"),
        *("\t\t\t<xmax>", x2, "</xmax>\n\t\t\t<ymax>", y2, "</ymax>\n\t\t</bndbox>\n"),
        *(
            tails,
            scores.fill_null(""),
            _polygons(table["polygons"].combine_chunks(), offsets[:, 0]),
        ),
        "\t</object>\n",
    )


def _polygons(polygons: pa.Array, offsets: Floats) -> pa.Array:
    """The `<polygon>` elements of each box, whose corners are `<x1>`, `<y1>`, `<x2>` and so on."""
    rings, (points, rows) = polygons.flatten(), vertices(polygons)
    counts = pc.list_value_length(rings).to_numpy()
    steps = spans(np.zeros_like(counts), counts)
    tags = pa.array(
        [f"{'xy'[at % 2]}{at // 2 + 1}>" for at in range(counts.max(initial=0))], pa.string()
    )
    numbers = number_texts((points + offsets[rows, None]).ravel())
    lines = joined(
        joined("\t\t\t<", tags).take(steps), numbers, joined("</", tags, "\n").take(steps)
    )
    elements = joined("\t\t<polygon>\n", joined_lists(rings, lines, ""), "\t\t</polygon>\n")
    return joined_lists(polygons, elements, "").fill_null("")
