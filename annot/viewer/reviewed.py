"""The images of a dataset as a review leaves them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from annot.differences.changes import Change, format_box, make_change
from annot.notes import Note, Notes, loss
from annot.schema import extras
from annot.schema.authors import AUTHOR, predicted_images
from annot.schema.dataset import Dataset
from annot.schema.rows import Sample
from annot.viewer.changes import BOXES_REMOVED, list_changes
from annot.viewer.edits import ImageEditor, Unapplied, unread_tags
from annot.viewer.fields import ACCEPT, LABEL_FIELDS, REMOVE, Document, tags_of
from annot.viewer.layout import PLAIN_FIELDS
from annot.viewer.loading import loaded_rows
from annot.viewer.marks import with_captions_as_marks

_USUAL_SPLITS = ("train", "val", "test")
_IMAGES_REMOVED = Note(
    "images-removed", "image", "deleted in the review", "info", drops_images=True
)
_UNKNOWN_SAMPLES = loss("samples-left-out", "sample", "that annot did not load left out")
_UNAPPLIED = Note("not-applied", "step", "of the review not applied")
_UNREAD_FIELDS = Note("fields-not-read", "field", "added in FiftyOne not read")


class ReviewedImages:
    """`reviewed` is the FiftyOne dataset that was made of `original`."""

    def __init__(self, reviewed: Any, original: Dataset) -> None:
        self.changes: list[Change] = []
        self.unapplied: list[Unapplied] = []
        self.notes = Notes()
        self._samples = dict(enumerate(original))
        self._names = {(each.split, each.path) for each in self._samples.values()}
        self._splits = {name.lower(): name for name in (*_USUAL_SPLITS, *original.splits) if name}
        self._by_model, self._offsets = predicted_images(original), original.offsets
        deleted = loaded_rows(reviewed)
        for row, tags, fields in self._read(reviewed):
            if row in deleted:
                deleted.remove(row)
                self._review_image(row, tags, fields)
            else:  # it was added in FiftyOne, perhaps as a copy
                self.notes.add(_UNKNOWN_SAMPLES)
        for row in sorted(deleted):
            self._remove_image(row)
        for each in self.unapplied:
            box = f" {format_box(each['box'])}" if each["box"] else ""
            self.notes.add(_UNAPPLIED, detail=f"{each['image']}{box}")

    @property
    def samples(self) -> list[Sample]:
        return list(self._samples.values())

    def _read(self, reviewed: Any) -> Iterator[tuple[int, set[str], dict[str, list[Document]]]]:
        """For each sample: its image's row in the original, its tags, and its labels by field."""
        import fiftyone as fo

        schema = reviewed.get_field_schema()
        lists = (fo.Detections, fo.Polylines, fo.Keypoints)
        others = reviewed.get_field_schema(embedded_doc_type=lists)
        fields = list(dict.fromkeys([*filter(schema.__contains__, LABEL_FIELDS), *others]))
        for name in sorted(
            schema.keys() - {*fields, *PLAIN_FIELDS, *reviewed._get_default_sample_fields()}
        ):
            self.notes.add(_UNREAD_FIELDS, detail=name)
        paths = [reviewed._get_label_field_path(field)[1] for field in fields]
        for row, tags, *labels in zip(*reviewed.values(["image_row", "tags", *paths], _raw=True)):
            by_field = {field: each or [] for field, each in zip(fields, labels)}
            yield row, tags_of({"tags": tags}), by_field

    def _review_image(self, row: int, tags: set[str], fields: dict[str, list[Document]]) -> None:
        if tags & {ACCEPT, REMOVE} == {REMOVE}:
            self._remove_image(row)
            return
        sample, by_model = self._samples[row], bool(self._by_model[row])
        editor = ImageEditor(
            sample, int(self._offsets[row]), with_captions_as_marks(fields), by_model
        )
        editor.apply()
        self.changes += list_changes(editor, sample.path, self.notes)
        objects = editor.objects
        sample = replace(sample, annotations=objects, labelled=sample.labelled or bool(objects))
        is_accepted = tags & {ACCEPT, REMOVE} == {ACCEPT}
        if by_model and (is_accepted or editor.all_accepted):
            own = {**sample.extras.get(extras.OWN, {}), AUTHOR: "person"}
            sample = replace(sample, extras={**sample.extras, extras.OWN: own})
            self.changes.append(make_change(sample.path, None, None, "model's boxes accepted"))
        elif is_accepted:
            reason = "the image is tagged accept, which may mean its labels or its fixes. Tag those"
            editor.skip(None, reason)
        else:
            editor.list_accepted()
        for reason in unread_tags(tags - self._splits.keys()):
            editor.skip(None, f"the image is {reason}")
        self._samples[row] = self._in_tagged_split(sample, tags, editor)
        self.unapplied += editor.unapplied

    def _in_tagged_split(self, sample: Sample, tags: set[str], editor: ImageEditor) -> Sample:
        """An image is loaded with its split as a tag."""
        tagged = tags & self._splits.keys()
        if tagged == {sample.split.lower()} if sample.split else not tagged:
            return sample
        if len(tagged) != 1:
            editor.skip(None, "the image keeps its split, as its tags name none or several")
            return sample
        split = self._splits[tagged.pop()]
        if (split, sample.path) in self._names:
            editor.skip(None, f"the image is tagged {split}, which has an image of that name")
            return sample
        self._names.add((split, sample.path))
        self.changes.append(make_change(sample.path, None, None, f"moved to {split}"))
        return replace(sample, split=split)

    def _remove_image(self, row: int) -> None:
        sample = self._samples.pop(row)
        self.changes.append(make_change(sample.path, None, None, "image removed"))
        self.notes.add(_IMAGES_REMOVED, detail=sample.path)
        self.notes.add(BOXES_REMOVED, detail=sample.path, count=len(sample.annotations))
