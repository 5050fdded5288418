"""Listing what a review changed in one image's objects."""

from annot.differences.changes import BoxRecord, Change, box_record, make_change
from annot.notes import Note, Notes, loss
from annot.schema.rows import Annotation
from annot.viewer.edits import ImageEditor

BOXES_REMOVED = Note("boxes-removed", "box", "removed in the review", "info", drops_boxes=True)
_OUTLINE_LOST = loss(
    "outline-dropped", "box", "edited in the review lost the mask, polygon or rotation that it had"
)


def list_changes(editor: ImageEditor, path: str, notes: Notes) -> list[Change]:
    """Removed boxes and lost outlines are also counted in `notes`."""
    changes = []
    for row, before in editor.before.items():
        after = editor.after.get(row)
        if after is None:
            notes.add(BOXES_REMOVED, detail=path)
            changes.append(make_change(path, _record(before), None))
        elif after != before:
            if _moved_without_outline(before, after) or (before.rle and not after.rle):
                notes.add(_OUTLINE_LOST, detail=path)
            action = _describe_edit(before, after)
            changes.append(make_change(path, _record(before), _record(after), action))
    return changes + [make_change(path, None, _record(each)) for each in editor.added]


def _record(annotation: Annotation) -> BoxRecord:
    return box_record(annotation.label, annotation.box.xyxy)


def _describe_edit(before: Annotation, after: Annotation) -> str:
    edits = []
    if before.label != after.label:
        edits.append("relabelled")
    if _moved_without_outline(before, after):
        edits.append("moved, without its outline")
    else:
        if before.box != after.box:
            edits.append("moved")
        if _outlines(before) != _outlines(after) or before.keypoints != after.keypoints:
            edits.append("reshaped")
    return " and ".join(edits) or "flagged"


def _outlines(annotation: Annotation) -> tuple[object, ...]:
    return annotation.polygons, annotation.rle, annotation.rotation


def _moved_without_outline(before: Annotation, after: Annotation) -> bool:
    return before.box != after.box and any(_outlines(before)) and not any(_outlines(after))
