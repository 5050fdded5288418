"""From what `--model` names to a model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from annot.errors import AnnotError, SetupError, UsageError
from annot.runs import MODEL_DIR, is_run
from annot.runtime.hub import bound_hub_timeout
from annot.schema.rows import Category
from annot.trainers.devices import chosen_device
from annot.trainers.models import registry
from annot.trainers.models.base import Detector, Predictor
from annot.trainers.models.info import INFO_FILE, ModelInfo
from annot.trainers.settings import CPU_MODEL, FAST_MODEL, GPU_MODEL, PRESETS, TrainSettings


class StartingModel(NamedTuple):
    detector: Detector
    name: str


def resolve_name(model: str | os.PathLike[str]) -> str:
    """A run stands for its model folder, and a preset for its name on the hub."""
    name = os.fspath(model)
    if is_run(name):
        return str(Path(name, MODEL_DIR))
    return (
        name.lower() if name.lower() in (CPU_MODEL, FAST_MODEL) else PRESETS.get(name.lower(), name)
    )


def load(model: str | os.PathLike[str]) -> Detector:
    """A trained detector: a run, a model folder, or a checkpoint on the hub."""
    name = resolve_name(model)
    if name in registry.family_names() and not os.path.exists(name):
        raise UsageError(
            f"{name} has no classes yet. Give the run of `annot train --model {name}`."
        )
    with loading_model(name):
        source = _local_copy(name)
        info = _saved_info(source)
        return _family_of(info).load(source, info).eval()


def load_prompted(name: str, class_names: Sequence[str]) -> Predictor:
    with loading_model(name):
        return registry.prompted_family()(name, class_names).eval()


def starting_name(settings: TrainSettings) -> str:
    default = CPU_MODEL if chosen_device(settings.device).type == "cpu" else GPU_MODEL
    return resolve_name(settings.model_name or default)


def load_for_training(settings: TrainSettings, classes: Sequence[Category]) -> StartingModel:
    name = starting_name(settings)
    return StartingModel(_new_detector(name, settings.backbone, classes), name)


def _new_detector(name: str, backbone: str | None, classes: Sequence[Category]) -> Detector:
    family = registry.get_family(name) if name in registry.family_names() else None
    if backbone and not (family and family.takes_backbone):
        choices = ", ".join(registry.built_in_names_with_backbone())
        raise UsageError(f"--backbone does not go with {name}. It goes with --model {choices}.")
    if family is None:
        with loading_model(name):
            source = _local_copy(name)
            return _family_of(_saved_info(source)).for_fine_tuning(source, classes)
    backbone = backbone.removeprefix("timm/") if backbone else family.default_backbone
    info = ModelInfo.for_classes(name, classes, backbone)
    with loading_model(backbone or name):
        return family(info, pretrained=True)


def _local_copy(name: str) -> str:
    """The folder of a model that annot published to the hub. Any other name stays as it is."""
    if os.path.exists(name):
        return name
    try:
        hf_hub_download(name, INFO_FILE)
    except EntryNotFoundError:
        return name
    return snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])


def _saved_info(name: str) -> ModelInfo | None:
    return ModelInfo.read(name) if os.path.isfile(os.path.join(name, INFO_FILE)) else None


def _family_of(info: ModelInfo | None) -> type[Detector]:
    return registry.get_family(info.family if info else registry.CHECKPOINT_FAMILY)


@contextmanager
def loading_model(name: str) -> Iterator[None]:
    """Quiet loading, with the many ways in which it fails turned into one message."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    bound_hub_timeout()
    try:
        yield
    except AnnotError:
        raise
    except (OSError, ValueError, RuntimeError, HfHubHTTPError) as error:
        if status := _refusal_status(error):
            raise SetupError(
                f"The hub refused {name} (HTTP {status}), and no such folder is here."
            ) from error
        reason = str(error).strip().partition("\n")[0]
        raise SetupError(f"The model {name} could not be loaded: {reason}") from error


def _refusal_status(error: BaseException | None) -> int | None:
    """403 or 404, if this error or one that led to it is such an answer."""
    while error is not None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (403, 404):
            return int(status)
        error = error.__cause__ or error.__context__
    return None
