"""YOLO text labels: Ultralytics, Darknet and labelImg. One reader takes them all."""

from dataclasses import replace

from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format, one_line
from annot.converters.yolo import reader, tasks, writer
from annot.schema.box_formats import BoxFormat


def _detect_darknet(source: Source) -> str | None:
    return reader.detect(source) if source.tree.with_suffix(".data") else None


YOLO = Format(
    name="yolo",
    summary="YOLO text: Ultralytics detect, segment, pose and OBB; Roboflow; labelImg",
    family="yolo",
    box_format=BoxFormat.CXCYWH_NORMALIZED,
    holds=frozenset(
        {Feature.SCORES, Feature.POLYGONS, Feature.KEYPOINTS, Feature.ROTATION, Feature.EMPTY}
    ),
    detect=reader.detect,
    read=reader.read,
    prepare=tasks.prepare,
    write=writer.write,
    label_files="per image",
    needs_sizes="for boxes",
    metadata=frozenset({"keypoint names"}),
    class_name=str,
)
DARKNET = replace(
    YOLO,
    name="darknet",
    summary="YOLO text with obj.data, labels beside the images",
    holds=frozenset({Feature.SCORES, Feature.EMPTY}),
    detect=_detect_darknet,
    write=writer.write_darknet,
    class_name=one_line,
)
