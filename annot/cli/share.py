"""`annot serve` and `annot publish`."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

import annot
from annot.cli.arguments import ReadingLabels
from annot.cli.command import Result, wait_for_interrupt


def serve(
    run: Annotated[
        str, typer.Argument(help="A run, an export, a model folder, a preset or a hub name.")
    ],
    port: Annotated[int | None, typer.Option(help="Default: 7860, or a free one.")] = None,
) -> Result:
    """Try a model on your own images, in a page on this machine.

    Example: annot serve run
    """
    from annot.cli.terminal import say

    server = annot.serve(run, port=port, browser=sys.stdin.isatty())
    return Result(
        {"url": server.url},
        lambda: say(f"The page is at {server.url} until you press Ctrl-C"),
        lambda: wait_for_interrupt(server.close),
    )


def publish(
    source: Annotated[str, typer.Argument(metavar="RUN|DATA", help="A run, or a dataset.")],
    repo: Annotated[str, typer.Argument(help="owner/name on the Hugging Face Hub.")],
    space: Annotated[bool, typer.Option("--space", help="Publish a run's demo page.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Let everyone see it.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Write into a repository that exists.")
    ] = False,
    *,
    reading: ReadingLabels,
) -> Result:
    """Publish a model, a dataset or a demo to the Hugging Face Hub, privately unless asked.

    Example: annot publish run owner/blood-cells
    """
    from annot.cli.terminal import say

    published = annot.publish(source, repo, space=space, public=public, force=force, **reading)
    visibility = "private" if published.private else "public"
    return Result(
        asdict(published),
        lambda: say(f"Published a {visibility} {published.kind} at {published.url}"),
    )
