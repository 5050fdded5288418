"""Reading a bare results list, whose images and classes come from the ground truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from annot.converters.coco import files
from annot.converters.coco.annotations import add_annotations, ids_of
from annot.converters.coco.ids import category_ids, image_ids
from annot.converters.coco.parent import parent_set_aside
from annot.converters.coco.reader import read_annotation_files
from annot.converters.common import values
from annot.converters.common.assemble import assemble
from annot.converters.common.draft import Draft
from annot.converters.common.source import Source
from annot.media.tree import Tree
from annot.schema.dataset import Dataset
from annot.schema.errors import AmbiguityError
from annot.schema.findings import listed
from annot.schema.notes import Note
from annot.schema.splits import NO_SPLIT, split_name

TRUTH_FOUND = Note("reference-found", "results list", "named by the ground truth beside it", "info")
_JSON = "[!.]*.[jJ][sS][oO][nN]"


def read_results(draft: Draft, lists: list[str]) -> None:
    source = draft.source
    splits = [files.kind_and_split(source, file)[1] for file in lists]
    if len(set(splits)) < len(lists):
        raise AmbiguityError(
            f"{source.tree.name} holds several results lists ({listed(lists)}). Give one as the source."
        )
    for file, named_split in zip(lists, splits):
        with draft.record(file) as record:
            records = draft.source.json(file).records()
            record.boxes = len(records.raws)
            wanted = set(ids_of(records, "image_id").unique().to_pylist())
            split = split_name(draft.options.split) if len(lists) == 1 else None
            truth, ids = _truth_for(draft, file, wanted, split or named_split)
            keys = category_ids(truth)
            classes: dict[str | None, int] = {
                str(key): draft.declare(replace(category, source_id=str(key)))
                for category, key in zip(truth.classes, keys)
            }
            if parent := parent_set_aside(truth, keys):  # a model may predict it all the same
                classes["0"] = draft.declare(parent)
            bare = truth.select_annotations(np.zeros(len(truth.annotations), bool)).with_images(
                source_id=ids
            )
            images = {s.source_id: draft.images.add_sample(s, file).row for s in bare}
            for row in images.values():
                draft.images[row].author = "model"
            add_annotations(draft, file, records, images, classes)


def _truth_for(
    draft: Draft, file: str, wanted: set[str | None], split: str | None
) -> tuple[Dataset, list[str]]:
    """The images that the list speaks of, with their ids: one split, or all where ids are unique."""
    reference = draft.source.reference
    truths = {"": reference} if reference is not None else _truths_beside(draft, file)
    options: list[tuple[str, Dataset, list[str]]] = []
    for name, truth in truths.items():
        ids = list(map(str, image_ids(truth)))
        parts = [truth.in_split(each) for each in truth.splits]
        if len(parts) > 1 and len(set(ids)) == len(ids):
            touched = [part for part in parts if wanted & {i for i, on in zip(ids, part) if on}]
            parts = [sum(touched[1:], touched[0])] if len(touched) > 1 else parts
        for part in parts:
            options.append((name, truth.select_images(part), [i for i, on in zip(ids, part) if on]))
    if any(split in each.splits for _, each, _ in options):
        named = [each for each in options if split in each[1].splits]
        options = named if any(wanted <= set(each[2]) for each in named) or not wanted else options
    fits = [len(wanted.intersection(ids)) for _, _, ids in options]
    shown = draft.source.tree.shown(file)
    if not options:
        raise values.RecordError(
            "a results list has only ids; name its ground truth with --reference"
        )
    if wanted and not max(fits):
        theirs = listed([key for _, _, ids in options for key in ids])
        mine = listed(sorted(map(str, wanted)))
        raise values.RecordError(
            f"its image ids ({mine}) match none of the ground truth's ({theirs})"
        )
    best = [each for each, fit in zip(options, fits) if fit == max(fits)]
    if len(best) > 1:
        names = ", ".join(name or each.splits[0] or NO_SPLIT for name, each, _ in best)
        raise AmbiguityError(
            f"The image ids in {shown} fit more than one of the ground truth's parts ({names}). "
            "Choose with --split or --reference."
        )
    name, truth, ids = best[0]
    if name:
        draft.notes.add(TRUTH_FOUND, name)
    return truth, ids


def _truths_beside(draft: Draft, file: str) -> dict[str, Dataset]:
    folder = Path(draft.source.tree.path(file)).parent
    truths = {}
    for path in sorted([*folder.glob(_JSON), *folder.glob(f"[!.]*/{_JSON}")]):
        source = Source(Tree(path), draft.options, confined=draft.source.confined)
        kind = files.kind_and_split(source, path.name)[0]
        if kind in ("", "instances", "image_info") and files.is_image_info(
            source.outline(path.name)
        ):
            other = Draft(source, draft.format)
            read_annotation_files(other, [path.name])
            truth = assemble(other)
            if len(truth) and truth.annotations["score"].null_count == len(truth.annotations):
                truths[path.relative_to(folder).as_posix()] = truth
    return truths
