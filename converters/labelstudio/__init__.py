"""Label Studio JSON and JSON-MIN. One reader takes both."""

from dataclasses import replace

from annot.converters.labelstudio import reader, writer
from annot.converters.spec import Feature, Format
from annot.schema.box_formats import BoxFormat

JSON = Format(
    name="labelstudio",
    summary="Label Studio JSON, with a labelling config",
    family="labelstudio",
    records_authors=True,
    keeps_image_bytes=True,
    box_format=BoxFormat.XYWH_NORMALIZED,
    holds=frozenset(
        {Feature.SCORES, Feature.POLYGONS, Feature.ROTATION, Feature.EMPTY, Feature.UNLABELLED}
    ),
    detect=reader.detect_full,
    read=reader.read,
    write=writer.write_full,
    needs_sizes="for boxes",
)
JSON_MIN = replace(
    JSON,
    name="labelstudio-min",
    summary="Label Studio JSON-MIN",
    detect=reader.detect_min,
    write=writer.write_min,
)
