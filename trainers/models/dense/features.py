"""A frozen backbone whose features are computed once, and then come from the cache on disk."""

from typing import NamedTuple

import safetensors.torch
import torch
import xxhash
from safetensors import SafetensorError
from torch import Tensor

from annot.feature_cache import FeatureCache
from annot.trainers.devices import to_device
from annot.trainers.models.dense.dinov2_backbone import Dinov2Backbone
from annot.trainers.models.preprocessing import Preprocessing

# Change this when the same weights and pixels would give other features.
_VERSION = 1
_STORED_BYTES_PER_VALUE = 2


class Encoded(NamedTuple):
    """A resized image as uint8 of shape (3, H, W), and its features, both in the main memory."""

    pixels: Tensor
    features: Tensor


class FeatureExtractor:
    """An entry's key is a hash of the pixels that go in, the weights and the precision.

    So no entry can be out of date, whatever the image's file is called.
    """

    def __init__(
        self, backbone: Dinov2Backbone, preprocessing: Preprocessing, dtype: torch.dtype, keep: bool
    ) -> None:
        """Without `keep`, it reads the cache and adds nothing to it."""
        self.cache = FeatureCache()
        self.bytes_per_pixel = (
            3 + _STORED_BYTES_PER_VALUE * backbone.channels / backbone.patch_size**2
        )
        self._keep = keep
        self._preprocessing = preprocessing
        self._dtype = dtype
        self._stored_dtype = torch.float16 if dtype == torch.float32 else dtype
        self._device = next(backbone.parameters()).device
        self._backbone = backbone.frozen_copy(dtype)
        self._identity = xxhash.xxh3_128(f"{_VERSION} {dtype} {backbone.weights_digest()}".encode())

    def key(self, pixels: Tensor) -> str:
        digest = self._identity.copy()
        digest.update(str(tuple(pixels.shape)).encode())
        digest.update(pixels.contiguous().numpy().data)
        return digest.hexdigest()

    def stored(self, key: str) -> Encoded | None:
        """Its file is mapped into memory, so only the parts that are used get read."""
        if (file := self.cache.find(key)) is None:
            return None
        try:
            return Encoded(**safetensors.torch.load_file(file))
        except OSError, RuntimeError, SafetensorError:  # deleted just now, or cut short
            return None

    def encode(self, pixels: Tensor) -> Encoded:
        key = self.key(pixels)
        if stored := self.stored(key):
            return stored
        (features,) = self._compute(to_device(pixels[None], self._device)).cpu()
        encoded = Encoded(pixels.contiguous(), features)
        if self._keep:
            self.cache.add(key, safetensors.torch.save(encoded._asdict()))
        return encoded

    def __call__(self, pixels: Tensor) -> Tensor:
        """The features of a batch, on its device. A GPU is as quick as the disk."""
        if pixels.device.type != "cpu":
            return self._compute(pixels)
        return torch.stack([self.encode(each).features for each in pixels])

    @torch.no_grad()
    def _compute(self, pixels: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, enabled=False):
            features: Tensor = self._backbone(self._preprocessing.normalize(pixels).to(self._dtype))
        return features.to(self._stored_dtype)
