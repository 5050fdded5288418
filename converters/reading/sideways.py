"""Labels that declare the stored size of a photograph which EXIF turns on its side.

Old labelImg and CVAT drew on the stored pixels. Label Studio draws on the upright image, and can
export the stored size all the same.
"""

import numpy as np

from annot.arrays import Mask
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.findings import Finding
from annot.notes import Note
from annot.schema.box_formats import BoxFormat, reaches_outside
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import turned_upright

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
_SLACK = 2.0


def settle_sideways(draft: Draft, images: list[ImageRecord], dataset: Dataset) -> Dataset:
    orientations = np.array([image.sideways for image in images], dtype=np.int64)
    doubted = [images[row] for row in np.flatnonzero(orientations).tolist()]
    if not doubted:
        return dataset
    boxes = orientations[dataset.image_ids] > 0
    # Fractions were scaled by the upright size, as every tool that writes them means it.
    relative = draft.box_format.full_scale or not boxes.any()
    frame = "upright" if relative else draft.options.drawn_on or _frame_that_fits(dataset, boxes)
    if frame:
        for image in doubted:
            draft.note(_OUTCOMES[frame], image.label_file, image.line, image.path)
        return turned_upright(dataset, orientations) if frame == "stored" else dataset
    counts = np.diff(dataset.offsets) * (orientations > 0)
    for row in np.flatnonzero(counts).tolist():
        image, shown = images[row], draft.source.tree.shown(images[row].label_file)
        message = _UNCLEAR.format(image.path)
        draft.errors.append(
            Finding(
                _CODE,
                "error",
                message,
                shown,
                image.line,
                loss=True,
                boxes_dropped=int(counts[row]),
            )
        )
    labelled = dataset.labelled & (counts == 0)
    return dataset.select_annotations(~boxes).with_images(labelled=labelled)


def _frame_that_fits(dataset: Dataset, boxes: Mask) -> str | None:
    xyxy, upright = (
        dataset.boxes(BoxFormat.XYXY)[boxes].clip(min=0),
        dataset.frames_wh[boxes] + _SLACK,
    )
    off_upright, off_stored = (reaches_outside(xyxy, each) for each in (upright, upright[:, ::-1]))
    evidence = {
        "stored": (off_upright & ~off_stored).any(),
        "upright": (off_stored & ~off_upright).any(),
    }
    fitting = [frame for frame, seen in evidence.items() if seen]
    return fitting[0] if len(fitting) == 1 else None
