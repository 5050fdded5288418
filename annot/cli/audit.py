"""`annot audit`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.auditing.options import AuditOptions
from annot.cli.arguments import Predictions, ReadingLabels, To, Truth, Writing
from annot.cli.command import Flags, Given, Result
from annot.findings import count_text
from annot.trainers.settings import TrainSettings

_MAX_ROWS = 20


def audit(
    data: Truth,
    predictions: Predictions = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="Write the suspect images, to be labelled again."),
    ] = None,
    to: To = None,
    *,
    auditing: Annotated[Given, Flags(AuditOptions, "Audit")],
    training: Annotated[
        Given, Flags(TrainSettings, "Training, without predictions", without="tensorboard")
    ],
    reading: ReadingLabels,
    writing: Writing,
) -> Result:
    """Rank likely faults in the labels, each with a proposed fix.

    Example: annot audit coco -o queue --to prodigy
    """
    options = auditing | training | reading | writing
    result = annot.audit(data, predictions, out=out, to=to, **options)

    def show() -> None:
        _show_suspects(result)
        if out:
            _show_queue(result.queue_report)

    return Result(result.to_dict(), show)


def _show_suspects(result: annot.Audit) -> None:
    from annot.cli.terminal import plain, say, show_table
    from annot.differences.changes import format_instruction

    suspects = result.suspects
    images = count_text(len(result.aligned.truth), "image")
    heading = plain(f"{count_text(len(suspects), 'suspect')} in {images}", "bold")
    if suspects:
        counts = Counter(each.fault.value for each in suspects).most_common()
        say(heading, ": ", ", ".join(f"{count:,} {fault}" for fault, count in counts))
        rows = [
            (f"{suspect.score:.2f}", fix["image"], suspect.fault.value, format_instruction(fix))
            for suspect, fix in zip(suspects[:_MAX_ROWS], result.fixes)
        ]
        show_table(["score", "image", "fault", "proposed fix"], rows, left=4)
    else:
        say(heading)
    if len(suspects) > _MAX_ROWS:
        say(f"and {len(suspects) - _MAX_ROWS:,} more; --json lists them all")
    elif result.next_score:
        say(f"The next scores {result.next_score:.2f}; a lower --min-score lists it.")


def _show_queue(report: annot.Report | None) -> None:
    from annot.cli.terminal import plain, say, show_findings

    if report is None:
        say("There is nothing to label again, so no queue was written")
        return
    say(
        plain(f"Wrote {report.format} to {report.path}: ", "bold"),
        f"{count_text(report.images, 'image')}, {count_text(report.boxes_in, 'box')} in, ",
        f"{report.boxes_out:,} out",
    )
    # Its warnings and losses have been logged, like those of the audit.
    show_findings([each for each in report.findings if each.severity == "info"])
    if report.next_step:
        say(plain("Next: ", "bold"), report.next_step)
