"""COCO annotation files, and results lists."""

from dataclasses import replace

from annot.converters.coco import files, writer
from annot.converters.coco.parent import set_parent_aside
from annot.converters.coco.reader import NOT_READ, read_annotation_files
from annot.converters.coco.results import read_results
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Outline
from annot.converters.spec import Feature, Format
from annot.schema.box_formats import BoxFormat


def _read(draft: Draft) -> None:
    """The annotation files, unless there are none or results lists were asked for."""
    source = draft.source

    def is_results(outline: Outline) -> bool:
        return files.is_results_list(outline) or (outline.is_list and not outline.keys)

    found = list(draft.json_files(lambda each: files.is_annotation_file(each) or is_results(each)))
    lists = [file for file in found if source.outline(file).is_list]
    labelled = [file for file in found if file not in lists]
    if labelled and draft.format is COCO:
        read_annotation_files(draft, labelled)
        for file in lists:
            draft.note(NOT_READ, file)
    else:
        read_results(draft, lists)
    set_parent_aside(draft)


COCO = Format(
    name="coco",
    summary="COCO JSON, also from Roboflow, CVAT and LVIS",
    family="coco",
    box_format=BoxFormat.XYWH,
    holds=frozenset(Feature) - {Feature.ROTATION, Feature.UNLABELLED},
    detect=files.detect,
    read=_read,
    prepare=writer.prepare,
    write=writer.write,
    outlines="beside",
    needs_sizes="always",
    metadata=frozenset({"ids", "areas", "supercategories", "keypoint names", "skeletons"}),
    class_name=str,
)
RESULTS = replace(
    COCO,
    name="coco-results",
    summary="A bare COCO list of scored detections",
    holds=COCO.holds - {Feature.CROWD},
    detect=files.detect_results,
    write=writer.write_results,
    metadata=frozenset({"ids", "supercategories", "keypoint names", "skeletons"}),
)
