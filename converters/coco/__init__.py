"""COCO JSON: annotation files and results lists."""

from dataclasses import replace

from annot.converters.coco import reader, writer
from annot.converters.coco.ids import set_parent_aside
from annot.converters.coco.results import read_results
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Outline
from annot.converters.spec import Feature, Format
from annot.schema.box_formats import BoxFormat


def _may_be_results(outline: Outline) -> bool:
    return reader.is_results_list(outline) or (outline.is_list and not outline.keys)


def _read(draft: Draft) -> None:
    """The annotation files, unless there are none or results lists were asked for."""
    files = list(
        draft.json_files(lambda each: reader.is_annotation_file(each) or _may_be_results(each))
    )
    results_lists = [file for file in files if draft.source.outline(file).is_list]
    annotation_files = [file for file in files if file not in results_lists]
    if annotation_files and draft.format is COCO:
        reader.read_annotation_files(draft, annotation_files)
        for file in results_lists:
            draft.note(reader.NOT_READ, file)
    else:
        read_results(draft, results_lists)
    set_parent_aside(draft)


COCO = Format(
    name="coco",
    summary="COCO JSON, also from Roboflow, CVAT and LVIS",
    family="coco",
    box_format=BoxFormat.XYWH,
    holds=frozenset(Feature) - {Feature.ROTATION, Feature.UNLABELLED},
    detect=reader.detect,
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
    detect=reader.detect_results,
    write=writer.write_results,
    metadata=frozenset({"ids", "supercategories", "keypoint names", "skeletons"}),
)
