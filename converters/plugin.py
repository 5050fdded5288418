"""Everything that a format in another package needs. These names stay, wherever their code moves.

Make a `Format`, and name it under the entry point group `annot.formats`. Its `detect` looks at a
`Source`, its `read` fills a `Draft`, and its `write` gets a `Job`. `createml.py` is an example.
"""

from annot.converters.parsing.values import RecordError
from annot.converters.reading.box_batches import BoxFields
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Outline, Source
from annot.converters.spec import Feature, Format
from annot.converters.writing.job import Job
from annot.errors import AmbiguityError
from annot.notes import Note
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Category, Sample

__all__ = [
    "AmbiguityError",
    "Annotation",
    "BoxFields",
    "BoxFormat",
    "Category",
    "Dataset",
    "Draft",
    "Feature",
    "Format",
    "ImageRecord",
    "Job",
    "Note",
    "Outline",
    "RecordError",
    "Sample",
    "Source",
]
