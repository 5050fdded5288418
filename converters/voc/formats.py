"""The VOC format. Polygons are supervision's `<polygon>` extension."""

from annot.converters.spec import FLAGS, Feature, Format
from annot.converters.voc import reader, writer
from annot.schema.box_formats import BoxFormat

VOC = Format(
    name="voc",
    summary="Pascal VOC XML: devkit layout, labelImg, Roboflow",
    family="voc",
    box_format=BoxFormat.XYXY,
    holds=FLAGS | {Feature.SCORES, Feature.POLYGONS, Feature.EMPTY, Feature.UNLABELLED},
    detect=reader.detect,
    read=reader.read,
    write=writer.write,
    outlines="beside",
    label_files="per image, splits together",
    needs_sizes="always",
)
