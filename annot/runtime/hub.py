"""Preparing the Hugging Face Hub's client."""

# A longer wait than about 25 days overflows the system call behind each new connection.
_MAX_TIMEOUT_SECONDS = 86_400


def bound_hub_timeout() -> None:
    """`HF_HUB_ETAG_TIMEOUT` may be set to a huge number, to mean no limit."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
