"""CSV tables with a row for each box: plain ones and Open Images. One reader takes both."""

from dataclasses import replace

from annot.converters.spec import FLAGS, Feature, Format
from annot.converters.tables import reader, writer
from annot.schema.box_formats import BoxFormat

CSV = Format(
    name="csv",
    summary="A row for each box: TensorFlow's columns, or other common ones",
    family="csv",
    box_format=BoxFormat.XYXY,
    holds=FLAGS | {Feature.SCORES, Feature.CROWD},
    detect=reader.detect_plain,
    read=reader.read,
    write=writer.write_plain,
)
OPEN_IMAGES = replace(
    CSV,
    name="openimages",
    summary="Open Images CSV",
    box_format=BoxFormat.XYXY_NORMALIZED,
    holds=CSV.holds - {Feature.DIFFICULT},
    detect=reader.detect_open_images,
    prepare=writer.prepare_open_images,
    write=writer.write_open_images,
    label_files="per image",
    needs_sizes="for boxes",
)
