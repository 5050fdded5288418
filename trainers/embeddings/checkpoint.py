"""Which checkpoint makes the embeddings, without loading torch."""

import os

from annot.errors import SetupError, require_extra
from annot.trainers.settings import DINOV2_CHECKPOINT


def downloaded_embedder() -> str | None:
    """The folder of the default checkpoint, if it can be used without the network."""
    try:
        require_extra("train")
    except SetupError:
        return None
    from huggingface_hub import try_to_load_from_cache

    weights = try_to_load_from_cache(DINOV2_CHECKPOINT, "model.safetensors")
    return os.path.dirname(weights) if isinstance(weights, str) else None
