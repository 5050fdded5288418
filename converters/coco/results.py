"""Reading a bare results list, whose images and classes come from the ground truth."""

import posixpath
from dataclasses import replace
from pathlib import Path

import numpy as np

from annot.converters.coco.annotations import add_annotations
from annot.converters.coco.ids import category_ids, restore_parent
from annot.converters.coco.reader import is_image_info, kind_and_split, read_annotation_files
from annot.converters.coco.result_images import JoinedImages, ResultRecords, join_images
from annot.converters.joining.class_numbers import CLASSES_READ, choose_numbering
from annot.converters.joining.names import match_spelling, predicted_splits
from annot.converters.options import ReadOptions
from annot.converters.parsing import values
from annot.converters.reading.assemble import assemble
from annot.converters.reading.class_lists import name_for_index
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.errors import AmbiguityError
from annot.files.tree import FileTree
from annot.findings import Finding, list_text
from annot.notes import Note
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT

TRUTH_FOUND = Note("reference-found", "results list", "named by the ground truth beside it", "info")
_JSON_GLOB = "[!.]*.[jJ][sS][oO][nN]"


def read_results(draft: Draft, lists: list[str]) -> None:
    source, options = draft.source, draft.options
    splits = [kind_and_split(source, file)[1] for file in lists]
    if len(set(splits)) < len(lists):
        raise AmbiguityError(
            f"{source.tree.name} holds several results lists ({list_text(lists)}). Give one as the source."
        )
    box_format = BoxFormat(options.box_format or BoxFormat.XYWH)
    for file, named_split in zip(lists, splits):
        with draft.record(file) as record:
            records = source.json(file).records()
            record.boxes = len(records.raws)
            results = ResultRecords(records, source.outline(file).keys, box_format)
            list_options = options if len(lists) == 1 else replace(options, split=named_split)
            truth = _truth_from_image_info(draft, file)
            if truth is not None:
                list_options = replace(list_options, image_ids="ids", class_ids="truth")
            elif source.reference is not None:
                truth = source.reference
            else:
                split = list_options.only_split or named_split
                truth = _truth_beside(draft, file, results, split)
            _read_list(draft, file, results, truth, list_options, named_split)


def _read_list(
    draft: Draft,
    file: str,
    results: ResultRecords,
    truth: Dataset,
    options: ReadOptions,
    named_split: str | None,
) -> None:
    joined = join_images(results, truth, options, named_split)
    draft.add_findings(joined.findings)
    class_field, classes = _add_classes(draft, results, truth, options, joined)
    images = _add_images(draft, file, truth, joined, options.only_split or named_split)
    keys = dict(zip(results.keys(joined.field).values, images))
    add_annotations(draft, file, results.records, keys, classes, fields=(joined.field, class_field))


def _add_images(
    draft: Draft, file: str, truth: Dataset, joined: JoinedImages, split: str | None
) -> list[int]:
    """Returns the draft's row for each key. In the rest of their splits, the model detected nothing."""
    named = np.isin(np.arange(len(truth)), joined.rows)
    splits = list(predicted_splits(truth, named))
    if not splits:
        splits = [split] if split in truth.splits else list(truth.splits)
    if not named.any() and len(splits) > 1:
        raise AmbiguityError(
            f"{draft.source.tree.display_path(file)} is empty, and the ground truth has several splits "
            f"({', '.join(each or NO_SPLIT for each in splits)}). Choose with --split."
        )
    covered = named | np.any([truth.in_split(each) for each in splits], axis=0)
    rows = np.append(len(draft.images) + covered.cumsum() - 1, -1)  # so that -1 stays -1
    bare = truth.select_annotations(np.zeros(len(truth.annotations), bool))
    for sample in bare.select_images(covered):
        draft.images.add_sample(sample, file).author = "model"
    return list(rows[joined.rows].tolist())


def _add_classes(
    draft: Draft, results: ResultRecords, truth: Dataset, options: ReadOptions, joined: JoinedImages
) -> tuple[str, dict[str, int]]:
    """Returns the field that names a record's class, and the draft's class for each of its values."""
    for category in truth.classes:
        draft.classes.declare(category)
    parent = restore_parent(truth, category_ids(truth))
    if parent:  # a model may predict it all the same
        draft.classes.declare(parent)
    if results.all_have("category_name") and options.class_ids is None:
        given = results.keys("category_name").values
        names = dict(zip(given, match_spelling(given, truth.class_names)))
        draft.add_findings(_contradicted_ids(results, truth, list(names.values())))
        return "category_name", {
            key: draft.classes.declare(name) for key, name in names.items() if key
        }
    numbered = truth.categories["source_id"].null_count < len(truth.categories)
    numbering = choose_numbering(
        results.keys("category_id").values,
        truth,
        options,
        "truth" if joined.by_ids and numbered else None,
        lambda: joined.box_sample.votes(joined.rows),
        parent.name if parent and joined.by_ids else None,
    )
    draft.add_findings(numbering.findings)
    classes = {number: draft.classes.declare(name) for number, name in numbering.names.items()}
    for number in numbering.others:
        classes[number] = draft.classes.declare(name_for_index(number))
    return "category_id", classes


def _contradicted_ids(results: ResultRecords, truth: Dataset, names: list[str]) -> list[Finding]:
    by_id = {each.source_id: each.name for each in truth.classes if each.source_id is not None}
    clashes = [
        f"{key} is {name}, not {by_id[key]}"
        for name, key in zip(names, results.paired_values("category_name", "category_id"))
        if key in by_id and by_id[key] != name
    ]
    message = (
        f"Classes were read by category_name, which category_id contradicts ({list_text(clashes)})"
    )
    return [Finding(CLASSES_READ, "warning", message)] if clashes else []


def _truth_from_image_info(draft: Draft, file: str) -> Dataset | None:
    """annot writes what the ids of `results_val.json` stand for in `annotations/image_info_val.json`."""
    path = Path(draft.source.tree.path(file))
    info = path.parent / "annotations" / path.name.replace("results_", "image_info_", 1)
    if not (path.name.startswith("results_") and info.is_file()):
        return None
    truth = _read_truth(draft, info)
    if truth is not None and draft.source.reference is None:
        draft.note(TRUTH_FOUND, posixpath.join(posixpath.dirname(file), "annotations", info.name))
    return truth


def _truth_beside(draft: Draft, file: str, results: ResultRecords, split: str | None) -> Dataset:
    """Of the COCO files beside a list, the one that has its image ids."""
    folder = Path(draft.source.tree.path(file)).parent
    truths = {
        path.relative_to(folder).as_posix(): truth
        for path in sorted([*folder.glob(_JSON_GLOB), *folder.glob(f"[!.]*/{_JSON_GLOB}")])
        if (truth := _read_truth(draft, path)) is not None
    }
    if not truths:
        raise values.RecordError(
            "a results list has only ids; name its ground truth with --reference"
        )
    wanted = set(results.keys("image_id").values)
    fits = {
        name: (len(wanted.intersection(each.images["source_id"].to_pylist())), split in each.splits)
        for name, each in truths.items()
    }
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise AmbiguityError(
            f"The image ids in {draft.source.tree.display_path(file)} fit more than one of the ground "
            f"truth's parts ({', '.join(best)}). Choose with --split or --reference."
        )
    draft.note(TRUTH_FOUND, posixpath.join(posixpath.dirname(file), best[0]))
    return truths[best[0]]


def _read_truth(draft: Draft, path: Path) -> Dataset | None:
    """None unless the file lists images and has no predictions."""
    options = replace(draft.options, classes=None)
    source = Source(FileTree(path), options, confined=draft.source.confined)
    kind = kind_and_split(source, path.name)[0]
    if kind not in ("", "instances", "image_info"):
        return None
    if not is_image_info(source.outline(path.name)):
        return None
    with Draft(source, draft.format) as truth_draft:
        read_annotation_files(truth_draft, [path.name])
        truth = assemble(truth_draft.finish())
    return truth if len(truth) and not truth.has("score").any() else None
