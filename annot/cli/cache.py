"""`annot cache`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.cli.command import Result

if TYPE_CHECKING:
    from annot.feature_cache import CacheUsage


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all cached features.")] = False,
) -> Result:
    """Show or clear the image features that training keeps on disk.

    Example: annot cache --clear
    """
    usage = annot.cache(clear=clear)
    return Result(asdict(usage), lambda: _show_usage(usage, clear))


def _show_usage(usage: CacheUsage, cleared: bool) -> None:
    from annot.cli.terminal import say
    from annot.feature_cache import GIGABYTE
    from annot.findings import count_text

    if cleared:
        say(f"Deleted {usage.bytes_cleared / GIGABYTE:.2f} GB.")
    say(
        f"{usage.folder} holds the features of {count_text(usage.entries, 'image')}: "
        f"{usage.bytes / GIGABYTE:.2f} GB of at most {usage.max_bytes / GIGABYTE:g} GB."
    )
    say("ANNOT_CACHE moves the folder, and ANNOT_CACHE_GB sets the bound.")
