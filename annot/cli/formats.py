"""`annot formats`."""

import annot
from annot.cli.command import Result


def formats() -> Result:
    """List the formats, and what each can hold.

    Example: annot formats
    """
    from annot.converters.spec import Feature

    described = [
        {
            "name": format.name,
            "summary": format.summary,
            "written": format.write is not None,
            "box_format": format.box_format,
            "holds": [feature for feature in Feature if feature in format.holds],
        }
        for format in annot.formats(read_only=True)
    ]
    return Result({"formats": described}, _show_formats)


def _show_formats() -> None:
    from annot.cli.terminal import show_table
    from annot.converters.spec import Feature

    summaries = [
        (format.name, format.summary + ("" if format.write else " (read only)"))
        for format in annot.formats(read_only=True)
    ]
    show_table(["format", "what it is"], summaries, left=2)
    header = ["holds", *(feature.split()[0] for feature in Feature)]
    rows = []
    for format in annot.formats(read_only=True):
        marks = ["yes" if feature in format.holds else "-" for feature in Feature]
        rows.append((format.name, *marks))
    show_table(header, rows, left=len(header))
