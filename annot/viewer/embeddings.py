"""Giving FiftyOne what its scatter plot and its search for similar images and objects need."""

from typing import Any

import fiftyone.brain as brain
import numpy as np
import xxhash
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import normalize

from annot.arrays import Floats
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.trainers.embeddings.embedder import Embedder
from annot.trainers.embeddings.store import Vectors
from annot.viewer.fields import TRUTH, list_path
from annot.viewer.loading import quiet

# FiftyOne loads all of an index for each search, so its vectors are cut down to this length.
_DIMENSIONS = 128
# With more, the others are put beside their nearest neighbours among these.
_MAX_LAID_OUT = 4000
_NEIGHBOURS = 3
_PERPLEXITY = 30
_MIN_POINTS = 4


def add_embeddings(dataset: Any, embedder: Embedder) -> None:
    """For the labels as they are in the review now. What is up to date is left as it is."""
    ids, files = dataset.values(["id", "filepath"])
    found, vectors = embedder.images(files)
    _add_indexes(dataset, "images", None, np.array(ids)[found], None, vectors[found])

    boxes = list_path(TRUTH)
    columns = dataset.values(
        [f"{boxes}.id", f"{boxes}.bounding_box", "metadata.width", "metadata.height"]
    )
    objects = [
        (row, key, xywh, (width, height))
        for row, (keys, places, width, height) in enumerate(zip(*columns))
        for key, xywh in zip(keys or (), places or ())
        if xywh and width
    ]
    if not objects:
        return
    rows, keys, xywh, sizes_wh = map(np.array, zip(*objects))
    xyxy = convert_boxes(xywh, BoxFormat.XYWH_NORMALIZED, BoxFormat.XYXY, sizes_wh)
    xyxy = xyxy.clip(0, np.tile(sizes_wh, 2))
    usable = np.all(xyxy[:, 2:] - xyxy[:, :2] >= 1, axis=1)
    rows, keys = rows[usable], keys[usable]
    found, vectors = embedder.boxes([files[row] for row in rows], xyxy[usable])
    _add_indexes(dataset, "objects", TRUTH, np.array(ids)[rows[found]], keys[found], vectors[found])


def _add_indexes(
    dataset: Any,
    name: str,
    field: str | None,
    sample_ids: np.ndarray,
    label_ids: np.ndarray | None,
    vectors: Vectors,
) -> None:
    """A plot called `name`, and a search called `similar_name`."""
    search = f"similar_{name}"
    ids = sample_ids if label_ids is None else label_ids
    digest = xxhash.xxh3_64_hexdigest(vectors.tobytes() + ids.tobytes())
    stored = dataset.info.get("embeddings", {})
    if len(vectors) < _MIN_POINTS or (
        stored.get(name) == digest and {name, search} <= set(dataset.list_brain_runs())
    ):
        return
    reduced = _reduced(vectors)
    points = dict(zip(ids.tolist(), _layout(reduced)))
    with quiet():
        for key in {name, search} & set(dataset.list_brain_runs()):
            dataset.delete_brain_run(key)
        # The backend is named, as the user's default may be a service elsewhere.
        index = brain.compute_similarity(
            dataset, patches_field=field, embeddings=False, brain_key=search, backend="sklearn"
        )
        index.add_to_index(reduced, sample_ids, label_ids=label_ids)
        index.save()
        brain.compute_visualization(dataset, patches_field=field, points=points, brain_key=name)
    dataset.info["embeddings"] = stored | {name: digest}
    dataset.save()


def _reduced(vectors: Vectors) -> Floats:
    sample = vectors[:: len(vectors) // _MAX_LAID_OUT + 1].astype(np.float32)
    with np.errstate(invalid="ignore"):  # where all images are alike, no variance is explained
        pca = PCA(min(_DIMENSIONS, *sample.shape), random_state=0).fit(sample)
    reduced: Floats = normalize(pca.transform(vectors.astype(np.float32)))
    return reduced


def _layout(vectors: Floats) -> Floats:
    """A point in the plane for each vector, by t-SNE."""
    rng = np.random.default_rng(0)
    laid_out, others = np.split(rng.permutation(len(vectors)), [_MAX_LAID_OUT])
    perplexity = min(_PERPLEXITY, (len(laid_out) - 1) / 3)
    # A little noise lets it start where all vectors are equal.
    noisy = vectors[laid_out] + rng.normal(0, 1e-6, vectors[laid_out].shape)
    points = np.zeros((len(vectors), 2))
    points[laid_out] = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(
        noisy
    )
    if len(others):
        neighbours = KNeighborsRegressor(_NEIGHBOURS, weights=lambda far: 1 / (far + 1e-3) ** 8)
        points[others] = neighbours.fit(vectors[laid_out], points[laid_out]).predict(
            vectors[others]
        )
    return points
