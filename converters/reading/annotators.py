"""Who has answered in an export."""

from annot.converters.options import ReadOptions
from annot.converters.reading.api import open_source
from annot.converters.reading.detection import detect_formats, nothing_found
from annot.converters.reading.draft import Draft
from annot.converters.registry import get_format


def annotator_names(path: str, options: ReadOptions) -> list[str]:
    """Each is a value for `ReadOptions.annotator`. Formats without answers have none."""
    source = open_source(path, options)
    if options.format in (None, "auto"):
        formats = [format for format, _ in detect_formats(source)]
    else:
        formats = [get_format(str(options.format))]
    if not formats:
        raise nothing_found(source, None)
    with Draft(source, formats[0]) as draft:
        draft.format.read(draft)
        return sorted(draft.finish().annotators)
