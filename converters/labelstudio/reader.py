"""Reading Label Studio's tasks, in full or as JSON-MIN."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from annot.converters.labelstudio.regions import SIZE_KEYS, add_regions, box_count
from annot.converters.parsing import values
from annot.converters.parsing.json_files import load_object
from annot.converters.reading.answers import Answer, Referee
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord, checked_url, decode_base64
from annot.converters.reading.source import Outline, Source
from annot.files import urls
from annot.files.names import split_suffix
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema.extras import SHAPES

Task = dict[str, Any]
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
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_MIN_ANSWER_KEYS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")


def is_full(outline: Outline) -> bool:
    has_answers = not outline.keys.isdisjoint({"annotations", "completions", "predictions"})
    return "data" in outline.keys and has_answers


def is_min(outline: Outline) -> bool:
    return outline.is_list and "data" not in outline.keys and "annotation_id" in outline.keys


def detect_full(source: Source) -> str | None:
    return next((f for f in source.tree.sample(".json") if is_full(source.outline(f))), None)


def detect_min(source: Source) -> str | None:
    return next((f for f in source.tree.sample(".json") if is_min(source.outline(f))), None)


def read(draft: Draft) -> None:
    tasks: list[tuple[Task, str, int]] = []
    for file in draft.json_files(lambda outline: is_full(outline) or is_min(outline)):
        with draft.record(file):
            tasks += _tasks(draft, file)
    # Predictions are the content only where nothing has been annotated.
    predicted = not any(task["annotations"] for task, _, _ in tasks)
    locations = list(dict.fromkeys(_location(task)[1] for task, _, _ in tasks))
    uploads = Counter(map(_bare_name, locations))
    draft.images.expect(map(unquote, locations))
    referee = Referee(draft)
    for task, file, line in track(tasks, "Reading Label Studio"):
        given = (task.pop("predictions", None) or []) if predicted else task["annotations"]
        draft.note(SUGGESTED, file, line, count=box_count(task.get("predictions")))
        draft.note(DRAFTED, file, line, count=box_count(task.get("drafts")))
        with draft.record(file, line, partial(box_count, given)):
            answers = [
                _answer(draft, each, predicted, file, line)
                for each in values.expect(given, list, "predictions")
                if isinstance(each, dict)
            ]
            image = _add_image(draft, task, answers, file, line, uploads)
            if chosen := referee.settle(answers, image.path):
                image.labelled = True
                image.author = "model" if predicted else "person" if chosen.submitted else None
                if about := values.others(chosen.record, "result"):
                    image.extras["prediction" if predicted else "annotation"] = about
                score = chosen.record.get("score") if predicted else None
                add_regions(draft, image, chosen.record.get("result") or [], line, score)
    referee.finish()


def _tasks(draft: Draft, file: str) -> Iterator[tuple[Task, str, int]]:
    full = is_full(draft.source.outline(file))
    by_id: dict[Any, Task] = {}
    for raw, line in track(draft.source.json(file).records().each(), "Parsing tasks"):
        with draft.record(file, line):
            task = load_object(raw) if full else _from_min(load_object(raw))
            given = task.pop("completions", None) or task.get("annotations") or []
            task["annotations"] = values.expect(given, list, "annotations")
            key = None if full else values.identifier(task.get("id"))
            if key is not None and key in by_id:
                by_id[key]["annotations"] += task["annotations"]
            else:
                by_id[key] = task
                yield task, file, line


def _from_min(record: dict[str, Any]) -> Task:
    """JSON-MIN has one flat record for each annotation."""
    data, results = {}, []
    for key, value in values.others(record, "id", *_MIN_ANSWER_KEYS).items():
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            for each in value:
                kind = next((name for name in each if name.endswith("labels")), key)
                sizes = {name: each[name] for name in SIZE_KEYS if name in each}
                results.append(
                    {
                        "type": kind,
                        "from_name": key,
                        **sizes,
                        "value": values.others(each, *SIZE_KEYS),
                    }
                )
        else:
            data[key] = value
    about = {key: record[key] for key in _MIN_ANSWER_KEYS[2:] if key in record}
    answer = {"id": record.get("annotation_id"), "completed_by": record.get("annotator"), **about}
    answered = results or answer["id"] not in (None, "")
    return {
        "id": record.get("id"),
        "data": data,
        "annotations": [answer | {"result": results}] if answered else [],
    }


def _answer(draft: Draft, record: dict[str, Any], predicted: bool, file: str, line: int) -> Answer:
    by = record.get("completed_by", record.get("model_version"))
    names = [by.get("id"), by.get("email")] if isinstance(by, dict) else [by]
    results = values.expect(record.get("result") or [], list, "result")
    time = record.get("updated_at") or record.get("created_at")
    # annot writes boxes as an annotation whoever made them, but names nobody who did not answer.
    by_nobody = by is None and ("completed_by" in record or draft.source.tree.marker is not None)
    return Answer(
        tuple(str(name) for name in names if name is not None),
        time if isinstance(time, str | int | float) else None,
        not (predicted or by_nobody),
        not (values.flag(record.get("was_cancelled")) or values.flag(record.get("skipped"))),
        [each.get("value") for each in results if isinstance(each, dict)],
        partial(box_count, [record]),
        file,
        line,
        record,
    )


def _add_image(
    draft: Draft, task: Task, answers: list[Answer], file: str, line: int, uploads: Counter[str]
) -> ImageRecord:
    data = values.expect(values.required(task, "data"), dict, "data")
    key, location = _location(task)
    values.label(location, f"data.{key}")
    results = (each for answer in answers for each in answer.record.get("result") or ())
    sizes = (
        values.declared_size(*map(each.get, SIZE_KEYS))
        for each in results
        if isinstance(each, dict)
    )
    rest = values.others(task, "id", "data", "annotations", "annotation", "prediction", SHAPES)
    if others := values.others(data, key):
        rest["data"] = others
    fields: dict[str, Any] = {
        "source_id": values.identifier(task.get("id")),
        "extras": rest,
        "labelled": False,
    }
    fields["split"] = draft.source.tree.split_of_file(file)
    if size := next(filter(None, sizes), None):
        fields["declared_size"] = size
    if location.startswith("data:"):
        name = f"task_{task.get('id', len(draft.images))}"
        return draft.images.add(name, file, line, content=decode_base64(location), **fields)
    if urls.is_url(location):
        fields["url"] = checked_url(location)
    return draft.images.add(_file_name(draft, location, uploads), file, line, **fields)


def _location(task: Task) -> tuple[str, str]:
    """The key in `data` that holds the image, and its value."""
    data = task.get("data")
    texts = {k: v for k, v in data.items() if isinstance(v, str)} if isinstance(data, dict) else {}
    pictures = (key for key, value in texts.items() if split_suffix(value.partition("?")[0])[1])
    key = "image" if "image" in texts else next(pictures, None) or next(iter(texts), "image")
    return key, texts.get(key, "")


def _bare_name(location: str) -> str:
    return _UPLOAD_PREFIX.sub("", posixpath.basename(unquote(location.partition("?")[0])))


def _file_name(draft: Draft, location: str, uploads: Counter[str]) -> str:
    """The exact name if there is such an image; else without the upload's prefix, if that is clear."""
    if not urls.is_url(location) and not location.startswith("/data/"):
        name = location
    elif "/data/local-files" in (parts := urlsplit(location)).path:
        name = parse_qs(parts.query).get("d", [parts.path])[0]
    else:
        name = posixpath.basename(unquote(parts.path))
    finder, base = draft.source.finder, posixpath.basename(name)
    if finder.has_stem(base) or not (prefix := _UPLOAD_PREFIX.match(base)):
        return name
    bare = base[prefix.end() :]
    others = [f"{base[:8]}__{bare}", f"{base[:8]}-{bare}", *([bare] if uploads[bare] <= 1 else [])]
    return next(filter(finder.has_stem, others), name)
