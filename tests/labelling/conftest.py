import pytest

import annot
from tests import tiny
from tests.scenes import scenes


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """With random weights, which still tell colours apart."""
    return tiny.dinov2(tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="session")
def trained(embedder, tmp_path_factory):
    """A run that has seen many buoys and balls, and few stones."""
    folder = tmp_path_factory.mktemp("trained")
    labels = scenes(folder / "seen", grass=12, sand=3, sea=12)
    labels = labels.with_images(split=["train", "train", "val"] * 9)
    settings = {"model": "dinov2", "backbone": embedder, "image_size": 112}
    return annot.train(labels, folder / "run", epochs=50, batch_size=8, **settings)
