"""Labelling from a text prompt, with a checkpoint such as OWLv2 or Grounding DINO."""

import torch
from torch import Tensor
from torchvision.ops import box_convert
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from annot.errors import UsageError
from annot.trainers.models.base import Card, Found, Predictor, normalized

_MOST_BOXES = 300


class ZeroShotPredictor(Predictor):
    """OWL models score each box against each name; Grounding DINO against each word of a sentence."""

    default_nms = 0.5

    def __init__(self, name: str, prompt: str) -> None:
        super().__init__()
        names = list(dict.fromkeys(filter(None, map(str.strip, prompt.split(",")))))
        if not names:
            raise UsageError("--prompt takes class names with commas between them.")
        self.model = AutoModelForZeroShotObjectDetection.from_pretrained(name, dtype=torch.float32)
        processor = AutoProcessor.from_pretrained(name)
        self._images, tokenizer = processor.image_processor, processor.tokenizer
        self._by_name = self.model.config.model_type.startswith("owl")
        self.card = Card(
            "zero-shot", names, [None] * len(names), threshold=0.1 if self._by_name else 0.3
        )
        self.card.precision = "fp32"  # its box heads are not shielded from bf16
        if self._by_name:
            self.card.size_wh = (self.model.config.vision_config.image_size,) * 2
            longest = self.model.config.text_config.max_position_embeddings
            self._text = tokenizer(
                names,
                padding="max_length",
                max_length=longest,
                truncation=True,
                return_tensors="pt",
            )
        else:
            self.native_size = 1024
            phrases = [f"{each.lower().replace('.', ' ')}. " for each in names]
            self._text = tokenizer(
                ["".join(phrases).strip()], return_tensors="pt", return_offsets_mapping=True
            )
            starts, stops = self._text.pop("offset_mapping")[0].T
            ends = torch.tensor(list(map(len, phrases))).cumsum(0)[:, None]
            begins = ends - torch.tensor(list(map(len, phrases)))[:, None]
            self._words = (starts >= begins) & (stops <= ends - 2) & (stops > starts)

    def detect(self, pixels: Tensor) -> list[Found]:
        text = {
            key: value.to(pixels.device).repeat(len(pixels), 1) for key, value in self._text.items()
        }
        outputs = self.model(
            pixel_values=normalized(pixels, self._images.image_mean, self._images.image_std), **text
        )
        scores = outputs.logits.sigmoid()
        if not self._by_name:
            words = self._words.to(scores.device)
            scores = (scores[:, :, None, : words.shape[1]] * words).amax(dim=3)
        best, labels = scores.max(dim=2)
        boxes = box_convert(outputs.pred_boxes, "cxcywh", "xyxy")
        top = best.topk(min(_MOST_BOXES, best.shape[1])).indices
        return [Found(b[rows], n[rows], s[rows]) for b, n, s, rows in zip(boxes, labels, best, top)]
