"""A model that stays loaded, for an application to call."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image

from annot.errors import DataError, UsageError, require_extra
from annot.images.decoding import load_upright
from annot.images.in_memory import is_one_image, rgb_image
from annot.logs import log_findings
from annot.notes import Notes
from annot.runs import Run
from annot.runtime.parallel import in_threads
from annot.settings import name_list
from annot.trainers.export.onnx_file import exported_file
from annot.trainers.prediction.detections import Detections
from annot.trainers.prediction.runner import DECODING_THREADS, Backend, ModelRunner
from annot.trainers.settings import PredictSettings
from annot.video.files import Video, find_videos, is_video
from annot.video.reading import Frame, read_frames

type ImageInput = str | os.PathLike[str] | Image.Image | np.ndarray
type ModelName = str | os.PathLike[str] | Run

# The settings that a loaded model can still change.
_RUNNING_SETTINGS = ("threshold", "nms", "tile")


class Model:
    """What `annot.load` gives. Call it on images."""

    def __init__(self, name: str, backend: Backend, settings: PredictSettings) -> None:
        self.name = name
        self.runner = ModelRunner(backend, settings)

    @property
    def classes(self) -> list[str]:
        """The names, by class id."""
        return list(self.runner.backend.info.classes)

    @property
    def threshold(self) -> float:
        """The lowest score that it gives, unless a call names another."""
        given = self.runner.settings.threshold
        return self.runner.backend.info.default_threshold if given is None else given

    def __repr__(self) -> str:
        return f"<Model {self.name}: {len(self.classes)} classes, threshold {self.threshold:.3g}>"

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, images: ImageInput, *, threshold: float | None = None, bgr: bool = False
    ) -> Detections: ...
    @overload
    def __call__(
        self, images: Iterable[ImageInput], *, threshold: float | None = None, bgr: bool = False
    ) -> list[Detections]: ...
    def __call__(
        self, images: Any, *, threshold: float | None = None, bgr: bool = False
    ) -> Detections | list[Detections]:
        """The objects in a file, a PIL image or an array. For a list of these, a list.

        An array has shape (height, width, 3) and is RGB. Pass `bgr=True` for one from OpenCV.
        """
        threshold = self._threshold_for(threshold)

        def taken(source: Any) -> str | os.PathLike[str] | Image.Image:
            """Copied at once, as a camera may give its next frame in the same array."""
            return source if isinstance(source, str | os.PathLike) else rgb_image(source, bgr)

        if is_one_image(images):
            return next(self._detect([_with_pixels(taken(images))], threshold))[1]
        decoded = in_threads(_with_pixels, map(taken, images), DECODING_THREADS)
        return [detections for _, detections in self._detect(decoded, threshold)]

    def stream(
        self, video: str | os.PathLike[str], *, threshold: float | None = None
    ) -> Iterator[tuple[Frame, Detections]]:
        """Each frame of a video with its objects. A frame has `index`, `time` and `image`.

        Any damage to the file is logged when it ends.
        """
        notes = Notes()
        yield from self.detect_videos(find_videos([video]), notes, threshold)
        log_findings(notes.findings())

    def detect_videos(
        self, videos: Sequence[Video], notes: Notes, threshold: float | None = None
    ) -> Iterator[tuple[Frame, Detections]]:
        frames = ((frame, frame.image) for frame in read_frames(videos, notes))
        return self._detect(frames, self._threshold_for(threshold))

    def _threshold_for(self, given: float | None) -> float | None:
        checked = PredictSettings(threshold=given).threshold
        return self.runner.settings.threshold if checked is None else checked

    def _detect[Key](
        self, images: Iterable[tuple[Key, Image.Image]], threshold: float | None
    ) -> Iterator[tuple[Key, Detections]]:
        """A result keeps its image, unless the key is a file from which that can be read again."""
        info = self.runner.backend.info
        keyed = (((key, image), image) for key, image in images)
        for (key, image), found in self.runner.detect(keyed):
            source = key if isinstance(key, Path) else image
            yield key, Detections._from_found(found, info, image.size, source, threshold)


def load(model: ModelName, *, settings: PredictSettings = PredictSettings()) -> Model:
    """A run, a model folder, an export, a preset or a name on the hub, ready to be called."""
    return ensure_model(os.fspath(model), settings)


def ensure_model(
    model: ModelName | Model, settings: PredictSettings, *, keep_features: bool = False
) -> Model:
    """Load `model` unless it is loaded already. `keep_features` is for images that come again."""
    if not isinstance(model, Model):
        name = os.fspath(model)
        return Model(name, _load_backend(name, settings, keep_features), settings)
    given = {
        name: value
        for name, value in vars(settings).items()
        if name in settings.given and value is not None
    }
    if fixed := sorted(given.keys() - set(_RUNNING_SETTINGS)):
        raise UsageError(f"The model is loaded already. Give {fixed[0]} to annot.load.")
    return Model(model.name, model.runner.backend, replace(model.runner.settings, **given))


def _load_backend(name: str, settings: PredictSettings, keep_features: bool) -> Backend:
    if file := exported_file(name):
        from annot.trainers.prediction.onnx_backend import OnnxBackend

        return OnnxBackend(file, settings)
    require_extra("train")
    from annot.trainers.models import loading
    from annot.trainers.prediction.torch_backend import TorchBackend

    prompt = name_list(settings.prompt)
    predictor = loading.load_prompted(name, prompt) if settings.prompt else loading.load(name)
    return TorchBackend.for_prediction(predictor, settings, keep_features=keep_features)


def _with_pixels(
    source: str | os.PathLike[str] | Image.Image,
) -> tuple[Path | Image.Image, Image.Image]:
    if isinstance(source, Image.Image):
        return source, source
    return Path(source).expanduser().absolute(), _load_file(source)


def _load_file(path: str | os.PathLike[str]) -> Image.Image:
    file = os.path.expanduser(path)
    if os.path.isdir(file):
        raise UsageError(f"{path} is a folder. Give a list of its files, or use annot.predict.")
    if not os.path.exists(file):
        raise DataError(f"{path} does not exist.")
    if is_video(file):
        raise UsageError(f"{path} is a video. Loop over model.stream(video).")
    return load_upright(file)
