"""Keeping patch views in step with their dataset.

FiftyOne makes a patch view by copying each box into a sample of another dataset. An edit to the
box never reaches that copy, and a tag on the copy never reaches the box.
"""

import atexit
import json
import random
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from pymongo.errors import PyMongoError

from annot.viewer.fields import LABEL_FIELDS, Document, labels_in, list_path

_INTERVAL_SECONDS = 0.5
# A write is stamped a little before it can be read.
_CLOCK_SLACK = timedelta(seconds=2)
# In a patch's metadata: its tags as they were after it was last brought in step.
_SYNCED_TAGS = "synced_tags"


class PatchSync:
    def __init__(self, dataset: Any) -> None:
        self._id = dataset._doc.id
        self._samples = dataset._sample_collection
        self._database = self._samples.database
        self._synced_until: dict[str, datetime] = {}
        self._lock = threading.Lock()

    def keep_running(self) -> None:
        """In the background, and a last time when the process ends."""
        ending = threading.Event()

        def run_quietly() -> None:
            with suppress(PyMongoError):  # a later run, or `pull`, catches up
                self.run()

        def repeat() -> None:
            while not ending.wait(_INTERVAL_SECONDS):
                run_quietly()

        atexit.register(run_quietly)
        atexit.register(ending.set)
        threading.Thread(target=repeat, daemon=True).start()

    def run(self) -> None:
        """Tags on patches go to their boxes, and then the patches become what the boxes are."""
        with self._lock:
            copies = self._database.datasets.find(
                {"sample_collection_name": {"$regex": r"^patches\."}},
                ["name", "sample_collection_name", "created_at"],
            )
            for copy in list(copies):
                self._sync_copy(copy)

    def _sync_copy(self, copy: Document) -> None:
        patches = self._database[copy["sample_collection_name"]]
        field = self._field_of(patches.find_one())
        if field is None:
            return
        started = datetime.now(UTC)
        since = self._synced_until.setdefault(patches.name, copy["created_at"]) - _CLOCK_SLACK
        changed = {"last_modified_at": {"$gte": since}}
        ids = {*self._samples.distinct("_id", changed), *patches.distinct("_sample_id", changed)}
        has_every_box = bool(ids) and copy["name"] in self._unfiltered_copies()
        for sample_id in ids:
            for patch in patches.find({"_sample_id": sample_id}).to_list():
                self._sync_patch(patches, patch, field, copy["created_at"])
            if has_every_box:
                self._add_new_boxes(patches, sample_id, field, copy["_id"])
        if patches.estimated_document_count() and self._was_deleted_from(since):
            present = self._samples.distinct("_id")
            patches.delete_many({"_sample_id": {"$nin": present}})
        self._synced_until[patches.name] = started

    def _field_of(self, patch: Document | None) -> str | None:
        """None unless it is a patch of one box of this dataset."""
        if not patch or not self._samples.find_one(patch.get("_sample_id", 0), ["_id"]):
            return None
        fields = (
            each for each in LABEL_FIELDS if (patch.get(each) or {}).get("_id") == patch["_id"]
        )
        return next(fields, None)

    def _unfiltered_copies(self) -> set[str]:
        """The names of the datasets behind saved views that make a patch of every box."""
        names = set()
        for view in self._database.views.find({"_dataset_id": self._id}, ["view_stages"]):
            stages = (dict(json.loads(each)["kwargs"]) for each in view.get("view_stages", ()))
            # Stages that empty other fields may come first.
            first = next((each for each in stages if each.get("filter") is not False), {})
            if first.get("_state"):
                names.add(first["_state"]["name"])
        return names

    def _was_deleted_from(self, since: datetime) -> bool:
        query = {"_id": self._id, "last_deletion_at": {"$gte": since}}
        return bool(self._database.datasets.count_documents(query))

    def _sync_patch(self, patches: Any, patch: Document, field: str, copied_at: datetime) -> None:
        sample = self._samples.find_one(patch["_sample_id"], [field, "tags", "filepath"]) or {}
        box = next((each for each in labels_in(sample, field) if each["_id"] == patch["_id"]), None)
        if box is None:
            patches.delete_one({"_id": patch["_id"]})
            return
        # FiftyOne may store no tags in place of an empty list.
        stored, of_image = patch.get("tags"), sample.get("tags") or []
        of_patch = stored or []
        # A new patch has the tags of its image.
        inherited = of_patch if patch["last_modified_at"] < copied_at else of_image
        before = patch["metadata"].get(_SYNCED_TAGS, inherited)
        dropped = set(before) - set(of_patch)
        tags = [tag for tag in box.get("tags") or () if tag not in dropped]
        tags += [tag for tag in of_patch if tag not in before and tag not in tags]
        if tags != (box.get("tags") or []):
            path = list_path(field)
            self._samples.update_one(
                {"_id": sample["_id"], f"{path}._id": box["_id"]},
                {"$set": {f"{path}.$.tags": tags, "last_modified_at": datetime.now(UTC)}},
            )
        shown = list(dict.fromkeys([*of_image, *tags]))
        patches.update_one(
            {"_id": patch["_id"], "tags": stored},  # unless it has been tagged meanwhile
            {
                "$set": {
                    field: box | {"tags": tags},
                    "filepath": sample["filepath"],
                    "tags": shown,
                    f"metadata.{_SYNCED_TAGS}": shown,
                }
            },
        )

    def _add_new_boxes(self, patches: Any, sample_id: object, field: str, copy_id: object) -> None:
        copied = ("_media_type", "filepath", "metadata", "tags", "created_at", "last_modified_at")
        sample = self._samples.find_one(sample_id, [field, *copied]) or {}
        present = set(patches.distinct("_id", {"_sample_id": sample_id}))
        for box in labels_in(sample, field):
            if box["_id"] not in present:
                patch = {key: sample.get(key) for key in copied} | {
                    field: box,
                    "_rand": random.random(),
                }
                patch |= {"_sample_id": sample_id, "_dataset_id": copy_id}
                patches.update_one({"_id": box["_id"]}, {"$setOnInsert": patch}, upsert=True)
