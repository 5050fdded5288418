"""Hugging Face datasets: imagefolder, Parquet, `save_to_disk` folders and the Hub.

One reader takes them all.
"""

from collections.abc import Callable
from dataclasses import replace

from annot.converters.huggingface import reader, storage, writer
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format, one_line
from annot.schema.box_formats import BoxFormat


def _detector(wanted: Callable[[str], bool]) -> Callable[[Source], str | None]:
    return lambda source: next(filter(wanted, storage.data_files(source)), None)


PARQUET = Format(
    name="hf",
    summary="Hugging Face Parquet with embedded images; also hf://owner/name",
    family="hf",
    box_format=BoxFormat.XYWH,
    holds=frozenset(Feature) - {Feature.UNLABELLED},
    detect=_detector(lambda file: file.endswith(".parquet") and not storage.is_metadata(file)),
    read=reader.read,
    write=writer.write_parquet,
    outlines="beside",
    metadata=frozenset({"ids"}),
    class_name=str,
    split_name=writer.split_name_for_hub,
)
DISK = replace(
    PARQUET,
    name="hf-disk",
    summary="A Hugging Face save_to_disk folder",
    detect=_detector(lambda file: file.endswith(".arrow")),
    write=writer.write_disk,
    extra="hf",
)
IMAGEFOLDER = replace(
    PARQUET,
    name="imagefolder",
    summary="Hugging Face imagefolder, with metadata beside the images",
    detect=_detector(lambda file: True),
    write=writer.write_imagefolder,
    class_name=one_line,
)
