"""The families of models by name, each a subclass of `Detector` that is imported on first use.

Other packages add their own under the entry point group `annot.models`.
"""

import pkgutil
from functools import cache
from typing import TYPE_CHECKING, cast

from annot.errors import SetupError

if TYPE_CHECKING:
    from annot.trainers.models.base import Detector
    from annot.trainers.models.zero_shot import ZeroShotPredictor

CHECKPOINT_FAMILY = "transformers"
"""The family of any hub name or folder that annot did not write. `--model` cannot name it."""

_BUILT_IN = {
    CHECKPOINT_FAMILY: "huggingface:TransformersDetector",
    "dinov2": "dense.dinov2:Dinov2Detector",
    "fast": "dense.fast:FastDetector",
    "fasterrcnn": "faster_rcnn:FasterRcnnDetector",
    "largest-object": "largest_object:LargestObjectDetector",
    "largest-object-class": "largest_object:ClassOnlyDetector",
    "largest-object-box": "largest_object:BoxOnlyDetector",
}


@cache
def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    plugins = entry_points(group="annot.models")
    return {each.name: each.value for each in plugins if each.name not in _BUILT_IN}


def family_names() -> list[str]:
    """The families that `--model` can name."""
    return [name for name in (*_BUILT_IN, *sorted(_plugins())) if name != CHECKPOINT_FAMILY]


def built_in_names_with_backbone() -> list[str]:
    return [name for name in _BUILT_IN if get_family(name).takes_backbone]


def get_family(name: str) -> type[Detector]:
    if name in _BUILT_IN:
        target = f"annot.trainers.models.{_BUILT_IN[name]}"
        return cast("type[Detector]", pkgutil.resolve_name(target))
    if name not in _plugins():
        raise SetupError(
            f"The model is of the family {name!r}. Install the package that adds that family."
        )
    try:
        return cast("type[Detector]", pkgutil.resolve_name(_plugins()[name]))
    except (ImportError, AttributeError) as error:
        raise SetupError(f"The plugin model {name} does not load: {error}") from error


def prompted_family() -> type[ZeroShotPredictor]:
    """The family of a checkpoint that comes with a text prompt. It cannot be trained."""
    from annot.trainers.models.zero_shot import ZeroShotPredictor

    return ZeroShotPredictor
