"""Labels that declare the stored size of a photograph which EXIF turns on its side.

Old labelImg and CVAT drew on the stored pixels. Label Studio draws on the upright image, and can
export the stored size all the same.
"""

import numpy as np

from annot.arrays import Mask
from annot.converters.reading.draft import FinishedDraft
from annot.converters.reading.image_records import ImageRecord
from annot.notes import Note
from annot.schema.box_formats import BoxFormat, reaches_outside
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import turn_labels_upright

_CODE = "exif-size"
_OUTCOMES = {
    "stored": Note(_CODE, "image", "labelled on the stored pixels had the boxes turned upright"),
    "upright": Note(
        _CODE, "image", "labelled upright but with the stored size given the upright one"
    ),
}
_UNCLEAR = (
    "EXIF turns {}, the label has its stored size, and the boxes fit either way; compare "
    "`annot inspect -o grid.png` with --drawn-on stored and --drawn-on upright, and pass the right one"
)
# Pixels by which a box may reach past the edge and still fit the image.
_EDGE_TOLERANCE = 2.0


def settle_sideways(draft: FinishedDraft, images: list[ImageRecord], dataset: Dataset) -> Dataset:
    """Turn the boxes of such images if they were drawn on the stored pixels."""
    orientations = np.array([image.sideways for image in images], dtype=np.int64)
    if not orientations.any():
        return dataset
    in_doubt = orientations[dataset.image_ids] > 0
    # Fractions were scaled by the upright size, as every tool that writes them means it.
    if draft.box_format.full_scale or not in_doubt.any():
        frame: str | None = "upright"
    else:
        frame = draft.source.options.drawn_on or _frame_that_fits(dataset, in_doubt)
    if frame is None:
        return _drop_boxes(draft, images, dataset, in_doubt)
    for image in images:
        if image.sideways:
            draft.log.note(_OUTCOMES[frame], image.label_file, image.line, image.path)
    return turn_labels_upright(dataset, orientations) if frame == "stored" else dataset


def _drop_boxes(
    draft: FinishedDraft, images: list[ImageRecord], dataset: Dataset, in_doubt: Mask
) -> Dataset:
    counts = np.bincount(dataset.image_ids[in_doubt], minlength=len(dataset))
    for image, count in zip(images, counts.tolist()):
        if count:
            draft.log.error(image.label_file, image.line, _UNCLEAR.format(image.path), count, _CODE)
    labelled = dataset.labelled & (counts == 0)
    return dataset.select_annotations(~in_doubt).with_images(labelled=labelled)


def _frame_that_fits(dataset: Dataset, in_doubt: Mask) -> str | None:
    """None unless some box fits only this frame, and none fits only the other."""
    xyxy = dataset.boxes(BoxFormat.XYXY)[in_doubt].clip(min=0)
    upright_wh = dataset.frames_wh[in_doubt] + _EDGE_TOLERANCE
    fits_upright = ~reaches_outside(xyxy, upright_wh)
    fits_stored = ~reaches_outside(xyxy, upright_wh[:, ::-1])
    only_stored = (fits_stored & ~fits_upright).any()
    only_upright = (fits_upright & ~fits_stored).any()
    if only_stored == only_upright:
        return None
    return "stored" if only_stored else "upright"
