"""Reading Label Studio's tasks, in full or as JSON-MIN."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from annot.converters.labelstudio.regions import GEOMETRY, SIZE_KEYS, add_regions, box_count
from annot.converters.labelstudio.task_images import Task, image_location, one_for_each_image
from annot.converters.parsing import values
from annot.converters.parsing.json_files import load_object
from annot.converters.reading.answers import Answer, AnswerChooser
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord, checked_url, decode_base64
from annot.converters.reading.source import Outline, Source
from annot.errors import DataError
from annot.files import urls
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema.extras import SHAPES

SUGGESTED = Note(
    "predictions-not-read",
    "predicted box",
    "beside the annotations not read as labels",
    "info",
    drops_boxes=True,
)
DRAFTED = Note(
    "drafts-not-read",
    "box",
    "of drafts that nobody submitted not read as labels",
    "info",
    drops_boxes=True,
)
PREDICTION_IDS = Note(
    "prediction-ids", "prediction", "of which the export has only the id, and no boxes, passed over"
)
# Label Studio puts a hash before the name of each upload, with either separator.
_UPLOAD_PREFIX = re.compile(r"^([0-9a-f]{8})(?:-|__)")
# Elsewhere than below `images`, only so many folders above a file may name its split.
_SPLIT_DEPTH = 2
TIME_KEYS = ("created_at", "updated_at", "lead_time")


def _is_full(outline: Outline) -> bool:
    has_answers = not outline.keys.isdisjoint({"annotations", "completions", "predictions"})
    return "data" in outline.keys and has_answers


def _is_min(outline: Outline) -> bool:
    return outline.is_list and "data" not in outline.keys and "annotation_id" in outline.keys


def detect_full(source: Source) -> str | None:
    return source.find_json(_is_full)


def detect_min(source: Source) -> str | None:
    return source.find_json(_is_min)


def read(draft: Draft) -> None:
    tasks: list[tuple[Task, str, int]] = []
    for file in draft.json_files(lambda outline: _is_full(outline) or _is_min(outline)):
        with draft.record(file):
            for task, _, line in list(_tasks(draft, file)):
                with draft.record(file, line, partial(box_count, task["annotations"])):
                    tasks += [(each, file, line) for each in one_for_each_image(task)]
    # Predictions are the content only where nothing has been annotated.
    predicted = not any(task["annotations"] for task, _, _ in tasks)
    locations = list(dict.fromkeys(image_location(task)[1] for task, _, _ in tasks))
    uploads = Counter(map(_name_before_upload, locations))
    draft.images.read_ahead(map(unquote, locations))
    chooser, only_ids = AnswerChooser(draft), 0
    for task, file, line in track(tasks, "Reading Label Studio"):
        given = task["annotations"]
        only_ids += _drop_prediction_ids(draft, task, file, line)
        if predicted:
            given = task.pop("predictions", None) or []
        draft.note(SUGGESTED, file, line, count=box_count(task.get("predictions")))
        draft.note(DRAFTED, file, line, count=box_count(task.get("drafts")))
        with draft.record(file, line, partial(box_count, given)):
            answers = [
                _parse_answer(draft, each, predicted, file, line)
                for each in values.expect(given, list, "predictions")
                if isinstance(each, dict)
            ]
            image = _add_image(draft, task, answers, file, line, uploads)
            if chosen := chooser.choose(answers, image.path):
                _add_answer(draft, image, chosen, predicted)
    chooser.finish()
    if only_ids and not any(image.labelled for image in draft.images):
        raise DataError(
            f"{draft.source.tree.display_path(tasks[0][1])} has no annotations, and only the ids of "
            "its predictions. Their boxes are not in this export."
        )


def _drop_prediction_ids(draft: Draft, task: Task, file: str, line: int) -> int:
    """An export may list only their numbers, which mean nothing in another project."""
    given = task.get("predictions")
    if isinstance(given, list) and (count := sum(isinstance(each, int) for each in given)):
        task["predictions"] = [each for each in given if not isinstance(each, int)]
        draft.note(PREDICTION_IDS, file, line, count=count)
        return count
    return 0


def _add_answer(draft: Draft, image: ImageRecord, answer: Answer, predicted: bool) -> None:
    image.labelled = True
    if predicted:
        image.author = "model"
    elif answer.submitted:
        image.author = "person"
    if metadata := values.without_keys(answer.record, "result"):
        image.extras["prediction" if predicted else "annotation"] = metadata
    score = answer.record.get("score") if predicted else None
    add_regions(draft, image, answer.record.get("result") or [], answer.line, score)


def _tasks(draft: Draft, file: str) -> Iterator[tuple[Task, str, int]]:
    full = _is_full(draft.source.outline(file))
    by_id: dict[Any, Task] = {}
    for raw, line in track(draft.source.json(file).records().each(), "Parsing tasks"):
        with draft.record(file, line):
            task = load_object(raw) if full else _task_from_min(load_object(raw))
            given = task.pop("completions", None) or task.get("annotations") or []
            task["annotations"] = values.expect(given, list, "annotations")
            key = None if full else values.parse_id(task.get("id"))
            if key is not None and key in by_id:
                by_id[key]["annotations"] += task["annotations"]
            else:
                by_id[key] = task
                yield task, file, line


def _task_from_min(record: dict[str, Any]) -> Task:
    """JSON-MIN has one flat record for each annotation."""
    data: dict[str, Any] = {}
    results: list[dict[str, Any]] = []
    for key, value in values.without_keys(
        record, "id", "annotator", "annotation_id", *TIME_KEYS
    ).items():
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            results += [_result_from_min(key, region) for region in value]
        else:
            data[key] = value
    _join_by_place(results)
    times = {key: record[key] for key in TIME_KEYS if key in record}
    answer = {"id": record.get("annotation_id"), "completed_by": record.get("annotator"), **times}
    answered = results or answer["id"] not in (None, "")
    return {
        "id": record.get("id"),
        "data": data,
        "annotations": [answer | {"result": results}] if answered else [],
    }


def _join_by_place(results: list[dict[str, Any]]) -> None:
    """JSON-MIN drops the id that joins a bare shape to its labels, but repeats the shape with them."""

    def place(result: dict[str, Any]) -> str:
        return repr([result["value"].get(key) for key in GEOMETRY])

    bare = [each for each in results if not each["type"].endswith("labels")]
    waiting: dict[str, list[dict[str, Any]]] = {}
    for each in results:
        if each["type"] == "labels":
            waiting.setdefault(place(each), []).append(each)
    for number, shape in enumerate(bare):
        if labels := waiting.get(place(shape)):
            shape["id"] = labels.pop(0)["id"] = f"joined-{number}"


def _result_from_min(control: str, region: dict[str, Any]) -> dict[str, Any]:
    kind = next((name for name in region if name.endswith("labels")), control)
    size = {name: region[name] for name in SIZE_KEYS if name in region}
    return {
        "type": kind,
        "from_name": control,
        **size,
        "value": values.without_keys(region, *SIZE_KEYS),
    }


def _parse_answer(
    draft: Draft, record: dict[str, Any], predicted: bool, file: str, line: int
) -> Answer:
    by = record.get("completed_by", record.get("model_version"))
    names = [by.get("id"), by.get("email")] if isinstance(by, dict) else [by]
    results = values.expect(record.get("result") or [], list, "result")
    time = record.get("updated_at") or record.get("created_at")
    # annot writes boxes as an annotation whoever made them, but names nobody who did not answer.
    by_nobody = by is None and ("completed_by" in record or draft.source.tree.marker is not None)
    return Answer(
        names=tuple(str(name) for name in names if name is not None),
        time=time if isinstance(time, str | int | float) else None,
        submitted=not (predicted or by_nobody),
        accepted=not any(
            values.parse_flag(record.get(key)) for key in ("was_cancelled", "skipped")
        ),
        shapes=[each.get("value") for each in results if isinstance(each, dict)],
        count_boxes=partial(box_count, [record]),
        file=file,
        line=line,
        record=record,
    )


def _add_image(
    draft: Draft, task: Task, answers: list[Answer], file: str, line: int, uploads: Counter[str]
) -> ImageRecord:
    data = values.expect(values.required(task, "data"), dict, "data")
    key, location = image_location(task)
    values.parse_label(location, f"data.{key}")
    rest = values.without_keys(
        task, "id", "data", "annotations", "annotation", "prediction", SHAPES
    )
    if other_data := values.without_keys(data, key):
        rest["data"] = other_data
    tree, content, url = draft.source.tree, None, None
    if location.startswith("data:"):
        name = f"task_{task.get('id', len(draft.images))}"
        content = decode_base64(location)
    else:
        if urls.is_url(location):
            url = checked_url(location)
        name = _file_name(draft, location, uploads)
    return draft.images.add(
        name,
        file,
        line,
        content=content,
        url=url,
        split=tree.split_of_file(file) or tree.split_among(*_folders_in(location)),
        labelled=False,
        declared_size=_declared_size(answers),
        source_id=values.parse_id(task.get("id")),
        extras=rest,
    )


def _folders_in(location: str) -> list[str]:
    """The folders of a local file, nearest first. An export is one file for all splits."""
    if not location.startswith("/data/local-files"):
        return []
    path = parse_qs(urlsplit(location).query).get("d", [""])[0]
    return (
        path.split("/")[-2::-1][:_SPLIT_DEPTH]
        if not path.startswith("images/")
        else path.split("/")[1:-1]
    )


def _declared_size(answers: list[Answer]) -> tuple[int, int] | None:
    """Each result may state the image's size. The first usable one counts."""
    for answer in answers:
        for result in answer.record.get("result") or ():
            if isinstance(result, dict) and (
                size := values.declared_size(*map(result.get, SIZE_KEYS))
            ):
                return size
    return None


def _name_before_upload(location: str) -> str:
    return _UPLOAD_PREFIX.sub("", posixpath.basename(unquote(location.partition("?")[0])))


def _file_name(draft: Draft, location: str, uploads: Counter[str]) -> str:
    """The exact name if there is such an image; else without the upload's prefix, if that is clear."""
    if not urls.is_url(location) and not location.startswith("/data/"):
        name = location
    elif "/data/local-files" in (parts := urlsplit(location)).path:
        name = parse_qs(parts.query).get("d", [parts.path])[0]
    else:
        name = posixpath.basename(unquote(parts.path))
    finder = draft.source.finder
    base = posixpath.basename(name)
    if finder.has_stem(base) or not (prefix := _UPLOAD_PREFIX.match(base)):
        return name
    original = base[prefix.end() :]
    spellings = [f"{prefix[1]}__{original}", f"{prefix[1]}-{original}"]
    if uploads[original] <= 1:
        spellings.append(original)
    return next(filter(finder.has_stem, spellings), name)
