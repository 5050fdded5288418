"""`annot segment`."""

from typing import Annotated

import annot
from annot.cli.arguments import Data, Out, ReadingLabels, To, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.output import hold_output, result_of_report, write_output
from annot.converters.options import ReadOptions
from annot.errors import UsageError
from annot.findings import count_text
from annot.logs import findings_not_logged
from annot.trainers.settings import SegmentSettings


def segment(
    data: Data,
    out: Out,
    to: To = None,
    *,
    segmenting: Annotated[Given, Flags(SegmentSettings, "Segmenting")],
    reading: ReadingLabels,
    writing: Writing,
) -> Result:
    """Give each box a polygon or a mask, with Segment Anything. Run it again to resume.

    Example: annot segment voc -o outlined --to yolo
    """
    from annot.cli.terminal import say
    from annot.converters.reading.api import ensure_dataset
    from annot.converters.writing.api import output_format
    from annot.trainers.segmenting.doubts import doubtful_masks

    run, masks = annot.segment, segmenting.get("masks", False)
    inputs = [data, segmenting.get("model", SegmentSettings.model)]
    with hold_output(out, inputs, reading, writing), findings_not_logged():
        dataset = ensure_dataset(data, ReadOptions(**reading))
        _check_format(output_format(dataset, to), masks)
        result = run(dataset, **segmenting)
        written = result_of_report(write_output(result, [data], out, to, writing))
    column = "rle" if masks else "polygons"
    outlined = int(result.has(column).sum())

    def show() -> None:
        boxes = count_text(len(result.annotations), "box")
        say(f"With a {'mask' if masks else 'polygon'}: {outlined:,} of {boxes}.")
        written.show()

    counts = {"outlined": outlined, "doubtful": doubtful_masks(result)}
    return Result({**written.document, **counts}, show)


def _check_format(name: str, masks: bool) -> None:
    """Where a mask stands in for its box, one that is smaller than the box would change it."""
    from annot.converters.registry import formats, writable_format
    from annot.converters.spec import Feature

    feature = Feature.MASKS if masks else Feature.POLYGONS
    able = [
        each.name
        for each in formats()
        if feature in each.holds and (not masks or each.outlines == "beside")
    ]
    if writable_format(name).name not in able:
        raise UsageError(
            f"{name} cannot hold {feature} with their boxes. Pass --to {', '.join(able)}."
        )
