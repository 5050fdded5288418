"""Fetching a dataset repository that the user named as `hf://owner/name[@revision]`."""

import re
from pathlib import Path

from annot.errors import DataError, UsageError, require_extra


def fetch(address: str) -> Path:
    """Only files are fetched. A loading script in the repository is never run."""
    found = re.fullmatch(r"hf://?(?:datasets/)?([\w.-]+/[\w.-]+)(?:@(.+?))?/?", address)
    if not found:
        raise UsageError(f"A Hub dataset is written hf://owner/name; got {address!r}.")
    require_extra("hf")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(found[1], repo_type="dataset", revision=found[2]))
    except Exception as error:  # the Hub's client raises from several unrelated families
        reason = str(error).strip().partition("\n")[0]
        raise DataError(
            f"{address} could not be fetched from the Hugging Face Hub: {reason}"
        ) from error
