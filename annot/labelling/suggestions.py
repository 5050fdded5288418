"""A model's boxes as suggestions to a person, who has to delete each one that is too many."""

from dataclasses import replace

from annot.schema.concatenation import concatenate
from annot.schema.dataset import Dataset
from annot.trainers.prediction.api import predict
from annot.trainers.prediction.model import Model, ModelName, ensure_model
from annot.trainers.settings import PredictSettings

# A model that has seen few labels gives one object several boxes.
_NMS = 0.4
# A threshold that was tuned on a few val images can be far too low.
_MIN_THRESHOLD = 0.2


class Suggester:
    def __init__(self, model: ModelName | Model, settings: PredictSettings) -> None:
        loaded = ensure_model(model, settings, keep_features=True)
        given = loaded.runner.settings
        self._model = ensure_model(loaded, PredictSettings(nms=given.nms or _NMS))
        self.classes = loaded.classes
        self.threshold = loaded.threshold
        if given.threshold is None:
            self.threshold = max(self.threshold, _MIN_THRESHOLD)

    def every_box(self, images: Dataset) -> Dataset:
        """Of every score, under the classes of `images`, on those of them that can be decoded."""
        found = predict(self._model, images).all_predictions
        assert found is not None
        return replace(concatenate([images.select_images([]), found]), manifest=found.manifest)

    def suggest(self, images: Dataset) -> Dataset:
        found = self.every_box(images)
        return found.select_annotations(found.scores >= self.threshold)
