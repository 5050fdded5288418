"""Labelling from a text prompt, with a checkpoint such as OWLv2 or Grounding DINO."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from annot.errors import UsageError
from annot.trainers.models.base import Detections, Predictor
from annot.trainers.models.huggingface import QueryOutputs
from annot.trainers.models.info import ModelInfo
from annot.trainers.models.pretrained import from_pretrained

_MAX_BOXES = 300
_OWL_THRESHOLD = 0.1
_GROUNDING_DINO_THRESHOLD = 0.3
_GROUNDING_DINO_SIZE = 1024
# What ends each class name in Grounding DINO's sentence.
_SEPARATOR = ". "


class PromptedNetwork(nn.Module):
    """A model with its prompt. Its logits are for each name (OWL) or token (Grounding DINO)."""

    def __init__(self, model: Any, tokens: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.model = model
        for name, values in tokens.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, images: Tensor) -> QueryOutputs:
        tokens = self.named_buffers(recurse=False)
        text = {name: values.repeat(images.shape[0], 1) for name, values in tokens}
        outputs = self.model(pixel_values=images, **text)
        return QueryOutputs(outputs.logits, outputs.pred_boxes)


class ZeroShotPredictor(Predictor):
    default_nms = 0.5

    def __init__(self, source: str, class_names: Sequence[str]) -> None:
        names = list(dict.fromkeys(class_names))
        if not names:
            raise UsageError("--prompt takes class names with commas between them.")
        # In fp32, as nothing keeps the box heads of these models out of half precision.
        super().__init__(ModelInfo("zero-shot", names, [None] * len(names), precision="fp32"))
        model = from_pretrained(AutoModelForZeroShotObjectDetection, source)
        processor = AutoProcessor.from_pretrained(source)
        self.mean = processor.image_processor.image_mean
        self.std = processor.image_processor.image_std
        self._tokens_of_class: Tensor | None = None
        if model.config.model_type.startswith("owl"):
            self.info.threshold = _OWL_THRESHOLD
            if getattr(processor.image_processor, "do_pad", False):  # OWLv2 does, and OWL-ViT not
                self.padding = 0
            self.info.size_wh = (model.config.vision_config.image_size,) * 2
            tokens = processor.tokenizer(
                names,
                padding="max_length",
                max_length=model.config.text_config.max_position_embeddings,
                truncation=True,
                return_tensors="pt",
            )
        else:
            self.info.threshold = _GROUNDING_DINO_THRESHOLD
            self.native_size = _GROUNDING_DINO_SIZE
            tokens, self._tokens_of_class = _tokenize_as_sentence(processor.tokenizer, names)
        self.network = PromptedNetwork(model, tokens)

    def input_size(
        self, image_wh: tuple[int, int], longer_side: int | None = None
    ) -> tuple[int, int]:
        """OWL has positions for its own square alone."""
        return self.info.size_wh or super().input_size(image_wh, longer_side)

    def postprocess(self, outputs: QueryOutputs, size_wh: tuple[int, int]) -> list[Detections]:
        class_scores = outputs.logits.sigmoid()
        if self._tokens_of_class is not None:  # a class scores as its best token does
            mask = self._tokens_of_class.to(class_scores.device)
            class_scores = (class_scores[:, :, None, : mask.shape[1]] * mask).amax(dim=3)
        scores, labels = class_scores.max(dim=2)
        boxes = box_convert(outputs.pred_boxes, "cxcywh", "xyxy")
        best_rows = scores.topk(min(_MAX_BOXES, scores.shape[1])).indices
        detections = map(Detections, boxes, labels, scores)
        return [each.select(rows) for each, rows in zip(detections, best_rows)]


def _tokenize_as_sentence(tokenizer: Any, names: list[str]) -> tuple[Any, Tensor]:
    """The tokens of "bin. hand.", and a mask of shape (names, tokens) of those in each name."""
    phrases = [name.lower().replace(".", " ") + _SEPARATOR for name in names]
    tokens = tokenizer(["".join(phrases).strip()], return_tensors="pt", return_offsets_mapping=True)
    token_starts, token_ends = tokens.pop("offset_mapping")[0].T
    lengths = torch.tensor([len(phrase) for phrase in phrases])[:, None]
    phrase_ends = lengths.cumsum(dim=0)
    name_starts, name_ends = phrase_ends - lengths, phrase_ends - len(_SEPARATOR)
    has_text = token_ends > token_starts
    return tokens, (token_starts >= name_starts) & (token_ends <= name_ends) & has_text
