"""The failures that annot expects. The command line prints these without a traceback."""

import importlib.util
from collections.abc import Sequence

from annot.findings import Finding

INTERRUPTED_STATUS = 130
"""What a shell reports for a program that Ctrl-C has ended."""


class AnnotError(Exception):
    """The data or the environment stops the job. `findings` has the detail, if there is any."""

    code = "failed"

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.findings = tuple(findings)

    def __str__(self) -> str:
        return "\n  ".join([self.message, *map(str, self.findings)])


class SchemaError(AnnotError, ValueError):
    """A value breaks a rule of the schema."""

    code = "invalid-value"


class UsageError(AnnotError, ValueError):
    """The call itself is wrong, whatever the data."""

    code = "wrong-call"


class DataError(AnnotError):
    """The source is missing or has records that cannot be read."""

    code = "unreadable"


class AmbiguityError(DataError):
    """The source has two readings that differ. The message names the option that settles it."""

    code = "ambiguous"


class LossError(AnnotError):
    """A strict write would lose or change labels."""

    code = "would-lose"


class OutputError(AnnotError):
    """The destination cannot be written safely."""

    code = "unsafe-output"


class SetupError(AnnotError):
    """A package, model or database that the job needs is not there."""

    code = "missing-setup"


EXTRAS = {
    "heic": ("pillow_heif",),
    "hf": ("datasets", "huggingface_hub"),
    "torch": ("torch", "torchvision"),
    "view": ("fiftyone",),
    "video": ("av",),
    "onnx": ("onnxruntime",),
    "serve": ("gradio",),
}
EXTRAS["train"] = (*EXTRAS["torch"], "transformers", "accelerate", "timm", "scipy")
EXTRAS["train,onnx"] = (*EXTRAS["train"], *EXTRAS["onnx"], "onnx", "onnxscript")


def require_extra(extra: str) -> None:
    """Raise with the install line unless every package of an optional extra is present."""
    missing = [name for name in EXTRAS[extra] if importlib.util.find_spec(name) is None]
    if missing:
        raise SetupError(
            f"This needs {', '.join(missing)}. "
            f'Install it with: pip install "annot-toolkit[{extra}]"'
        )
