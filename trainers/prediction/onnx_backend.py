"""An exported model on ONNX Runtime, which needs no torch."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from annot.errors import SetupError, UsageError, require_extra
from annot.runtime.parallel import cores, in_threads
from annot.trainers.export import onnx_file
from annot.trainers.prediction.found import Found
from annot.trainers.prediction.runner import Backend
from annot.trainers.settings import PredictSettings

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Cores are used best when each has an image of its own, but each image also takes memory.
_MAX_IMAGES_AT_ONCE = 4
_FATAL_MESSAGES_ONLY = 4


def onnx_runtime() -> ModuleType:
    """Import it through this function. By default it sends usage data to its makers."""
    require_extra("onnx")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    module: ModuleType = onnxruntime
    return module


class OnnxBackend(Backend):
    def __init__(self, file: Path, settings: PredictSettings = PredictSettings()) -> None:
        for name in ("image_size", "precision", "prompt"):
            if getattr(settings, name):
                flag = name.replace("_", "-")
                raise UsageError(f"--{flag} does not go with an export, which has that built in.")
        self._file = file.absolute()
        self._providers = _providers(settings.device, onnx_runtime().get_available_providers())
        self._images_at_once = min(cores(), _MAX_IMAGES_AT_ONCE)
        self._session = self._open_session(cores())
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.info, self.default_nms, self.precision = onnx_file.read_metadata(metadata, file)

    def detect[Key](self, images: Iterable[tuple[Key, Image.Image]]) -> Iterator[tuple[Key, Found]]:
        """One image gets all the cores, and several share them."""
        rest = iter(images)
        first = list(islice(rest, 2))
        if len(first) < 2:
            return map(partial(_detect, self._session), first)
        detect = partial(_detect, self._shared_session)
        return in_threads(detect, chain(first, rest), self._images_at_once)

    @cached_property
    def _shared_session(self) -> Any:
        if self._images_at_once == 1 or self._providers != [_CPU]:
            return self._session
        # A session's own threads help each of the threads that call it.
        return self._open_session(1 + cores() - self._images_at_once)

    def _open_session(self, threads: int) -> Any:
        runtime = onnx_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _FATAL_MESSAGES_ONLY
        # Between images, its threads would spin on the cores that the application needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            return runtime.InferenceSession(self._file, options, self._providers)
        except Exception as error:  # its errors have no base class of their own
            raise SetupError(
                f"The model {self._file} could not be loaded: {_reason(error)}"
            ) from None


def _detect[Key](session: Any, item: tuple[Key, Image.Image]) -> tuple[Key, Found]:
    key, image = item
    try:
        boxes, scores, labels = session.run(onnx_file.OUTPUTS, {onnx_file.INPUT: np.asarray(image)})
    except Exception as error:
        size = f"{image.width} x {image.height}"
        raise SetupError(f"ONNX Runtime failed on an image of {size}: {_reason(error)}") from None
    return key, Found(boxes / np.array(image.size * 2, dtype=np.float32), labels, scores)


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _providers(device: str | None, available: list[str]) -> list[Any]:
    kind, _, number = (device or ("cuda" if _CUDA in available else "cpu")).lower().partition(":")
    if kind == "cpu":
        return [_CPU]
    if kind != "cuda" or not (number or "0").isdigit():
        raise UsageError(f"For an export, device must be cpu, cuda or cuda:NUMBER; got {device!r}")
    if _CUDA not in available:
        raise SetupError("This ONNX Runtime has no CUDA. Install onnxruntime-gpu in its place.")
    return [(_CUDA, {"device_id": int(number or 0)}), _CPU]
