"""Images given as URLs. A query string can be a signed secret, so no name or message has it."""

import posixpath
from urllib.parse import unquote, urlsplit

from annot.errors import DataError
from annot.files.scratch import scratch_file

MAX_BYTES = 1024**3
_TIMEOUT_SECONDS = 30
# The last is the start of Label Studio's `azure-blob://`.
_URL_STARTS = ("http://", "https://", "s3://", "gs://", "azure-bl")
_MAX_START_LENGTH = max(map(len, _URL_STARTS))


def is_url(text: str) -> bool:
    return text[:_MAX_START_LENGTH].lower().startswith(_URL_STARTS)


def url_file_name(url: str) -> str:
    return posixpath.basename(unquote(urlsplit(url).path)) or "image"


def without_secrets(url: str) -> str:
    """Without a user name, a password or a query string."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def download(url: str) -> str:
    """Fetch a URL into a scratch file."""
    import http.client
    import urllib.request

    if urlsplit(url).scheme not in ("http", "https"):
        raise DataError(f"{without_secrets(url)} could not be downloaded: only http and https are")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(MAX_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", type(error).__name__)
        raise DataError(f"{without_secrets(url)} could not be downloaded: {reason}") from None
    if len(content) > MAX_BYTES:
        raise DataError(f"{without_secrets(url)} is over the limit of {MAX_BYTES:,} bytes")
    return scratch_file(content)
