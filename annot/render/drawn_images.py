"""Every image of a dataset with its boxes drawn on it."""

from pathlib import Path

from annot.converters.writing.naming import distinct_stems
from annot.files.marker import Marker
from annot.images.decoding import encode_drawing
from annot.output.staging import staged_folder
from annot.render.colors import class_colors
from annot.render.drawing import draw_objects, load_picture
from annot.runtime.progress import track
from annot.schema.dataset import Dataset

# Larger images are scaled down to this.
_MAX_SIDE = 2400


def save_drawn_images(dataset: Dataset, folder: Path) -> None:
    """Write JPEGs into a new folder."""
    colors = class_colors(dataset.class_names)
    with staged_folder(folder, Marker("drawings")) as root:
        for sample, stem in zip(track(dataset, "Drawing"), distinct_stems(dataset)):
            if sample.width and sample.height:
                size = sample.width, sample.height
                within_wh = (_MAX_SIDE, _MAX_SIDE) if max(size) > _MAX_SIDE else None
                picture = load_picture(sample, within_wh)
                (root / stem).parent.mkdir(parents=True, exist_ok=True)
                drawn = draw_objects(picture, size, sample.annotations, colors)
                (root / f"{stem}.jpg").write_bytes(encode_drawing(drawn, "JPEG"))
