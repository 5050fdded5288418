"""CVAT XML 1.1. Scores and the flags that it lacks are attributes of a shape."""

from annot.converters.cvat import reader, writer
from annot.converters.spec import Feature, Format
from annot.schema.box_formats import BoxFormat

CVAT = Format(
    name="cvat",
    summary="CVAT XML 1.1 for images; video tracks are read too",
    family="cvat",
    records_authors=True,
    keeps_image_bytes=True,
    box_format=BoxFormat.XYXY,
    holds=frozenset(Feature) - {Feature.UNLABELLED},
    detect=reader.detect,
    read=reader.read,
    metadata=frozenset({"keypoint names"}),
    write=writer.write,
    needs_sizes="always",
)
