"""Applying what was done to one image in the App to its objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypedDict

from annot.auditing.suspects import Fault
from annot.differences.changes import BoxRecord, box_record
from annot.errors import SchemaError
from annot.evaluation.verdicts import Verdict
from annot.schema.box_formats import FLOAT_NOISE, BoxFormat, convert_boxes, same_box
from annot.schema.rows import Annotation, Box, Sample
from annot.schema.rules import DECIMALS
from annot.viewer import shapes
from annot.viewer.fields import (
    ACCEPT,
    CROWDS,
    DOUBTED,
    ERRORS,
    FAULTS,
    FIXES,
    FLAG_FIELDS,
    KEYPOINTS,
    LABEL_FIELDS,
    OUTLINES,
    OWN_FIELDS,
    REMOVE,
    TRUTH,
    Document,
    checksum,
    tags_of,
)

# What annot and the App put on a label of the dataset's own. Anything else is the user's.
_KNOWN_ATTRIBUTES = {
    *("_id", "_cls", "tags", "label", "row", "bounding_box", "confidence", "points"),
    *("closed", "filled", "mask", "mask_checksum", "verdict", "iou", "partner"),
    *FLAG_FIELDS.values(),
}
# The faults and verdicts that doubt only the class of a box, and only its place.
_ABOUT_CLASS = {Fault.WRONG_CLASS.value, Verdict.WRONG_CLASS.label}
_ABOUT_PLACE = {Fault.BAD_BOX.value, Verdict.BADLY_PLACED.label}


class Unapplied(TypedDict):
    """A tag or an edit that has no one meaning. `box` is None if it is on the whole image."""

    image: str
    box: BoxRecord | None
    reason: str


class ImageEditor:
    """One image's objects, by their rows in the original dataset, as the review changes them.

    `fields` has the labels in each field that the review has. Edits by hand come first, and no tag
    undoes one. `by_model` says that the image's own boxes are a model's, which nobody has accepted.
    """

    def __init__(
        self, sample: Sample, first_row: int, fields: dict[str, list[Document]], by_model: bool
    ) -> None:
        self.before = dict(enumerate(sample.annotations, first_row))
        self.after: dict[int, Annotation] = {}
        self.added: list[Annotation] = []
        self.unapplied: list[Unapplied] = []
        self._path, self._size_wh = sample.path, (sample.width or 0, sample.height or 0)
        self._fields, self._by_model = fields, by_model
        self._accepted: dict[int, Document] = {}

    @property
    def objects(self) -> tuple[Annotation, ...]:
        return *(self.after[row] for row in self.before if row in self.after), *self.added

    @property
    def all_accepted(self) -> bool:
        """Whether each of a model's boxes that is left has been accepted."""
        return bool(self._accepted) and self._accepted.keys() >= self.after.keys()

    def apply(self) -> None:
        self._apply_boxes()
        for field in filter(self._fields.__contains__, (OUTLINES, KEYPOINTS)):
            self._apply_shapes(field)
        labels = [(field, each) for field, labels in self._fields.items() for each in labels]
        for wanted, apply_tag in ((REMOVE, self._remove), (ACCEPT, self._accept)):
            for field, label in labels:
                if label.get("tags") and _verb(label) == wanted:
                    with self._or_listed(label, f"tagged {wanted}"):
                        apply_tag(field, label)
        for field, label in labels:
            for reason in _left_over(field, label):
                self.skip(label, reason)

    def list_accepted(self) -> None:
        """For an image that stays a model's."""
        for label in self._accepted.values():
            self.skip(label, "tagged accept, but other boxes of the model's here are not")

    def skip(self, label: Document | None, reason: str) -> None:
        box = None if label is None else box_record(label.get("label") or "", self._corners(label))
        self.unapplied.append(Unapplied(image=self._path, box=box, reason=reason))

    def _corners(self, label: Document) -> list[float]:
        xywh = label.get("bounding_box") or ()
        if len(xywh) != 4:
            return shapes.shape_extent(label, self._size_wh)
        xyxy = convert_boxes([xywh], BoxFormat.XYWH_NORMALIZED, BoxFormat.XYXY, self._size_wh)
        return list(xyxy[0].round(DECIMALS).tolist())

    @contextmanager
    def _or_listed(self, label: Document, done: str) -> Iterator[None]:
        try:
            yield
        except SchemaError as error:
            self.skip(label, f"{done}, but {error}")

    def _place(self, box: Document) -> Box:
        if len(box.get("bounding_box") or ()) != 4:
            raise SchemaError("it has no box")
        return Box.from_format(box["bounding_box"], BoxFormat.XYWH_NORMALIZED, self._size_wh)

    def _own_labels(self, field: str) -> tuple[dict[int, Document], list[Document]]:
        """Those that were loaded, by row, and those that were drawn and not tagged `remove`."""
        loaded: dict[int, Document] = {}
        drawn = []
        for label in self._fields[field]:
            # A copy that was made in the App has the row of its original, but is a new label.
            if label.get("row") in self.before and label["row"] not in loaded:
                loaded[label["row"]] = label
                continue
            label["row"] = None
            if _verb(label) != REMOVE:
                drawn.append(label)
        return loaded, drawn

    def _apply_boxes(self) -> None:
        loaded, drawn = self._own_labels(TRUTH)
        for row, box in loaded.items():
            before = self.after[row] = self.before[row]
            with self._or_listed(box, "edited"):
                edited = replace(_moved(before, self._place(box)), label=_class(box), **_flags(box))
                self.after[row] = shapes.with_mask(before, edited, box, self._size_wh)
            if box.get("confidence") != before.score:
                self.skip(box, "its confidence was edited, which only a model gives")
        for box in drawn:
            with self._or_listed(box, "drawn"):
                new = Annotation(_class(box), self._place(box), **_flags(box))
                box.pop("mask_checksum", None)  # a copy has its original's
                self.added.append(shapes.with_mask(new, new, box, self._size_wh))

    def _apply_shapes(self, field: str) -> None:
        loaded, drawn = self._own_labels(field)
        apply_edit = shapes.with_outline if field == OUTLINES else shapes.with_keypoints
        for row, edited in self.after.items():
            with self._or_listed(loaded.get(row, {}), "edited"):
                if row in loaded:
                    _class(loaded[row])
                self.after[row] = apply_edit(
                    self.before[row], edited, loaded.get(row), self._size_wh
                )
        for shape in drawn:
            with self._or_listed(shape, "drawn"):
                if field == KEYPOINTS:
                    raise SchemaError("keypoints need a box")
                self.added.append(
                    shapes.object_from_outline(shape | {"label": _class(shape)}, self._size_wh)
                )

    def _remove(self, field: str, label: Document) -> None:
        """On an object's box, outline, keypoints or mark, the tag removes the object."""
        row = label["replaces"] if label.get("removes") else label.get("row")
        if row is not None:
            self.after.pop(row, None)
        elif field not in OWN_FIELDS:
            raise SchemaError("it is no box of the dataset. Tag the true box to remove that")

    def _accept(self, field: str, label: Document) -> None:
        if field in OWN_FIELDS and self._by_model:
            if label["row"] is not None:
                self._accepted[label["row"]] = label
        elif field in (*OWN_FIELDS, FAULTS, CROWDS) or (field == ERRORS and "row" in label):
            raise SchemaError("it is a label already. Tag a fix or a prediction to change it")
        elif field not in LABEL_FIELDS:
            raise SchemaError(f"annot does not read the field {field}")
        elif field == DOUBTED:
            self._accept_proposal(FIXES, self._fix_for(label["replaces"]))
        else:
            self._accept_proposal(field, label)

    def _fix_for(self, row: int) -> Document:
        for fix in self._fields.get(FIXES, ()):
            if fix.get("replaces") == row and _verb(fix) != REMOVE:
                return fix
        raise SchemaError("its fix was deleted or tagged remove")

    def _accept_proposal(self, field: str, proposal: Document) -> None:
        """A fix or a mistake changes only what it doubts. A prediction replaces its true box."""
        has_caption = proposal.get("label") == proposal.get("caption")
        label = proposal.get("new_label", "") if has_caption else _class(proposal)
        place, row = self._place(proposal), proposal.get("replaces")
        if row not in self.before:
            new = Annotation(label, place)
            if new not in self.added:  # a prediction and the fix made of it may both be accepted
                self.added.append(new)
            return
        before, current = self.before[row], self.after.get(row)
        if proposal.get("removes"):
            if current not in (None, before):
                raise SchemaError("the box that it would remove was edited")
            self.after.pop(row, None)
            return
        if current is None:
            raise SchemaError("the box that it would change was removed")
        doubt = proposal.get("verdict" if field == ERRORS else "fault")
        if doubt not in _ABOUT_PLACE and label != before.label:
            if current.label not in (before.label, label):
                raise SchemaError("the box was also given another class, which it keeps")
            current = replace(current, label=label)
        self.after[row] = current
        if doubt not in _ABOUT_CLASS and _moved(current, place) is not current:
            if current.box != before.box:
                raise SchemaError("the box was also moved to another place, which it keeps")
            self.after[row] = _moved(current, place)


def _verb(label: Document) -> str | None:
    """`accept` or `remove`, if the label has just one of the two tags."""
    verbs = tags_of(label) & {ACCEPT, REMOVE}
    return verbs.pop() if len(verbs) == 1 else None


def unread_tags(tags: set[str]) -> Iterator[str]:
    if {ACCEPT, REMOVE} <= tags:
        yield "tagged both accept and remove"
    for tag in sorted(tags - {ACCEPT, REMOVE}):
        yield f"tagged {tag}, but only accept and remove have a meaning"


def _left_over(field: str, label: Document) -> Iterator[str]:
    """What else was done to a label, beside the edits and the tags that have been applied."""
    if label.get("tags"):
        yield from unread_tags(tags_of(label))
    if field in OWN_FIELDS:
        for name in sorted(label.keys() - _KNOWN_ATTRIBUTES):
            if label[name] not in (None, "", [], {}):
                yield f"given {name}, which annot has no place for"
    elif _verb(label):
        return
    elif field not in LABEL_FIELDS or not label.keys() & {"verdict", "fault", "caption"}:
        yield f"drawn in {field}, and not in {TRUTH}"
    elif "checksum" in label and label["checksum"] != checksum(label):
        yield f"edited in {field}, but not tagged accept"


def _class(label: Document) -> str:
    if not label.get("label"):
        raise SchemaError("it has no class")
    return str(label["label"])


def _flags(box: Document) -> Document:
    return {flag: bool(box.get(field)) for flag, field in FLAG_FIELDS.items()}


def _moved(annotation: Annotation, place: Box) -> Annotation:
    if same_box(place.xyxy, annotation.box.xyxy, FLOAT_NOISE):
        return annotation
    # An outline that was drawn for the old box would be stale.
    return replace(annotation, box=place, area=None, polygons=None, rle=None, rotation=None)
