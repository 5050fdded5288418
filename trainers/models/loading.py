"""From a model's name or folder to its adapter."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import transformers
from huggingface_hub.errors import HfHubHTTPError

from annot.errors import AnnotError, SetupError, UsageError
from annot.logs import logger
from annot.runs import MODEL, is_run
from annot.schema.rows import Category
from annot.trainers.models import huggingface
from annot.trainers.models.base import CARD, Card, Detector, Predictor
from annot.trainers.settings import DEFAULT_MODEL, FALLBACK_MODEL, PRESETS, TrainSettings

_OWN_FAMILIES = ("fasterrcnn", "largest-object", "largest-object-class", "largest-object-box")


class RefusedError(SetupError):
    """The hub answered 403 or 404."""


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Quiet loading, with the many ways in which it fails turned into one message."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except AnnotError:
        raise
    except (OSError, ValueError, RuntimeError, HfHubHTTPError) as error:
        cause: BaseException | None = error
        while cause is not None:
            status = getattr(getattr(cause, "response", None), "status_code", None)
            if status in (403, 404):
                raise RefusedError(
                    f"The hub refused {name} (HTTP {status}), and no such folder is here."
                ) from error
            cause = cause.__cause__ or cause.__context__
        reason = str(error).strip().partition("\n")[0]
        raise SetupError(f"The model {name} could not be loaded: {reason}") from error


def resolved(name: str | os.PathLike[str]) -> str:
    name = os.fspath(name)
    return str(Path(name, MODEL)) if is_run(name) else PRESETS.get(name.lower(), name)


def for_training(settings: TrainSettings, classes: Sequence[Category]) -> tuple[Detector, str, str]:
    """The detector, the name of the model that it starts from, and the name that was wanted."""
    named = settings.model or os.environ.get("ANNOT_MODEL")
    wanted = resolved(named or DEFAULT_MODEL)
    try:
        return _start(wanted, settings.backbone, classes), wanted, wanted
    except RefusedError as refusal:
        if named:
            raise
        logger.warning("%s Using %s instead.", refusal.message, FALLBACK_MODEL)
        return _start(FALLBACK_MODEL, settings.backbone, classes), FALLBACK_MODEL, wanted


def _start(name: str, backbone: str | None, classes: Sequence[Category]) -> Detector:
    if name in _OWN_FAMILIES:
        backbone = backbone or (None if name == "fasterrcnn" else "resnet34")
        with fetching(backbone or name):
            return _own(
                Card.of(name, classes, backbone and backbone.removeprefix("timm/")), download=True
            )
    if backbone:
        raise UsageError("--backbone goes with --model fasterrcnn or largest-object.")
    card = _card(name)
    if card and card.family in _OWN_FAMILIES:
        if card.classes != [category.name for category in classes]:
            raise UsageError(
                f"{name} can go on training only with its own classes: {', '.join(card.classes)}."
            )
        return load(name)
    with fetching(name):
        return huggingface.TransformersDetector.for_training(name, classes)


def _own(card: Card, *, download: bool) -> Detector:
    from annot.trainers.models.faster_rcnn import FasterRcnnDetector
    from annot.trainers.models.largest_object import LargestObjectDetector

    return (FasterRcnnDetector if card.family == "fasterrcnn" else LargestObjectDetector)(
        card, download=download
    )


def _card(name: str) -> Card | None:
    file = Path(name, CARD)
    with fetching(name):
        return msgspec.json.decode(file.read_bytes(), type=Card) if file.is_file() else None


def load(model: str | os.PathLike[str]) -> Detector:
    """A trained detector: a run, a model folder, or a checkpoint on the hub."""
    name = resolved(model)
    card = _card(name)
    with fetching(name):
        if card is None or card.family == huggingface.FAMILY:
            return huggingface.TransformersDetector.load(name, card).eval()
        from safetensors.torch import load_model

        detector = _own(card, download=False)
        load_model(detector, Path(name, "model.safetensors"))
        return detector.eval()


def load_prompted(name: str, prompt: str) -> Predictor:
    from annot.trainers.models.zero_shot import ZeroShotPredictor

    with fetching(name):
        return ZeroShotPredictor(name, prompt).eval()
