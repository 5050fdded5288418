"""`annot formats`."""

import annot
from annot.cli.command import Result


def formats() -> Result:
    """List the formats, and what each can hold.

    Example: annot formats
    """
    from annot.cli.terminal import show_table
    from annot.converters.spec import Feature

    described = [
        {
            "name": f.name,
            "summary": f.summary,
            "box_format": f.box_format,
            "holds": [each for each in Feature if each in f.holds],
        }
        for f in annot.formats()
    ]

    def show() -> None:
        show_table(["format", "what it is"], [(f.name, f.summary) for f in annot.formats()], left=2)
        header = ["holds", *(each.split()[0] for each in Feature)]
        rows = [
            (f.name, *("yes" if each in f.holds else "-" for each in Feature))
            for f in annot.formats()
        ]
        show_table(header, rows, left=len(header))

    return Result({"formats": described}, show)
