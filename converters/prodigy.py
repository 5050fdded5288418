"""Prodigy `image.manual` JSONL. It is written as pre-annotated tasks, without answer or hashes."""

import hashlib
import shlex
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Raw

from annot.converters.parsing import values
from annot.converters.parsing.json_files import dumps, load_object, read_json_lines
from annot.converters.reading.answers import Answer, AnswerChooser
from annot.converters.reading.box_batches import BoxFields
from annot.converters.reading.class_lists import CLASS_FILE
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord, checked_url, decode_base64
from annot.converters.reading.source import Outline, Source
from annot.converters.spec import Feature, Format
from annot.converters.writing.job import Job, image_batches
from annot.files import urls
from annot.files.names import stem_and_suffix
from annot.runtime.progress import track
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat
from annot.schema.extras import SHAPES
from annot.schema.rows import Annotation, Sample

_GEOMETRY = ("points", "x", "y", "width", "height", "center")
# With an answer or hashes in it, Prodigy would take a task as done.
_NOT_KEPT = ("image", "path", "spans", "width", "height", "answer", "_input_hash", "_task_hash")
# A JSONL file is Prodigy's if one of its first lines has one of these.
# Training data for vision-language models names its image as a task does.
_PROMPT_MARKS = (b'"suffix"', b'"conversations"', b'"messages"')
_TASK_MARKS = (b'"spans"', b'"image_manual"', b'"_input_hash"', b'"image":')
_LINES_SAMPLED = 50
# A line of Hugging Face metadata, which may have them too, has "file_name" this near its start.
_LINE_START = 200
_DIGEST_DIGITS = 12  # in the name of an embedded image that has none


def _is_task_list(outline: Outline) -> bool:
    return outline.is_list and "spans" in outline.keys


def _is_task_file(source: Source, file: str) -> bool:
    """Broken lines are passed over here, to be reported by the reader."""
    try:
        for line, _ in islice(read_json_lines(source.tree.path(file)), _LINES_SAMPLED):
            is_metadata = b'"file_name"' in line[:_LINE_START]
            is_prompt = b'"spans"' not in line and any(mark in line for mark in _PROMPT_MARKS)
            if any(mark in line for mark in _TASK_MARKS) and not (is_metadata or is_prompt):
                return True
    except values.RecordError, OSError:
        return True
    return False


def _detect(source: Source) -> str | None:
    task_files = (file for file in source.tree.sample(".jsonl") if _is_task_file(source, file))
    return next(task_files, None) or source.find_json(_is_task_list)


def _tasks(draft: Draft) -> Iterator[tuple[str, bytes | Raw, int]]:
    tree = draft.source.tree
    for file in tree.with_suffix(".jsonl"):
        if tree.is_file or _is_task_file(draft.source, file):
            with draft.record(file):
                yield from ((file, *each) for each in read_json_lines(tree.path(file)))
    for file in draft.json_files(_is_task_list):
        with draft.record(file):
            yield from ((file, *each) for each in draft.source.json(file).records().each())


def _read(draft: Draft) -> None:
    chooser = AnswerChooser(draft)
    for image, answers in track(_collect_answers(draft), "Reading spans"):
        if chosen := chooser.choose(answers, image.path):
            image.labelled = True
            image.label_file, image.line = chosen.file, chosen.line
            image.extras = _task_extras(chosen.record)
            image.author = "person" if chosen.submitted else None
            for span in chosen.record.get("spans") or ():
                with draft.box_record(image, chosen.line):
                    _add_span(draft, image, values.expect(span, dict, "a span"))
    chooser.finish()


def _collect_answers(draft: Draft) -> list[tuple[ImageRecord, list[Answer]]]:
    """Add each image once, as unlabelled, however many tasks show it."""
    images: dict[Hashable, tuple[ImageRecord, list[Answer]]] = {}
    for file, content, line in track(_tasks(draft), "Reading Prodigy"):
        with draft.record(file, line) as record:
            task = load_object(content)
            record.boxes = partial(_box_count, task.get("spans"))
            answer = _parse_answer(task, file, line)
            split = draft.source.tree.split_of_file(file)
            name, embedded, identity = _image_of(task)
            size = values.declared_size(task.get("width"), task.get("height"))
            if (split, identity) not in images:
                image = draft.images.add(
                    name,
                    file,
                    line,
                    content=decode_base64(embedded) if embedded else None,
                    split=split,
                    labelled=False,
                    declared_size=size,
                    expects_size=True,
                )
                images[split, identity] = image, []
            image, answers = images[split, identity]
            image.size = image.size or size
            image.extras = _task_extras(task)
            if "spans" in task or "answer" in task:
                answers.append(answer)
    return list(images.values())


def _task_extras(task: dict[str, Any]) -> dict[str, Any]:
    return values.without_keys(task, *_NOT_KEPT, SHAPES)


def _parse_answer(task: dict[str, Any], file: str, line: int) -> Answer:
    verdict = str(task.get("answer") or "accept").strip().lower()
    if verdict not in ("accept", "reject", "ignore"):
        raise values.RecordError(f"answer must be accept, reject or ignore; got {task['answer']!r}")
    sessions = [str(task[key]) for key in ("_annotator_id", "_session_id") if task.get(key)]
    short_names = [name.rpartition("-")[2] for name in sessions]  # from "dataset-name"
    spans = values.expect(task.get("spans") or [], list, "spans")
    time = task.get("_timestamp")
    return Answer(
        names=(*sessions, *short_names),
        time=None if time is None else values.float_or_nan(time),
        submitted=bool(task.get("answer")),
        accepted=verdict == "accept",
        shapes=[tuple(map(s.get, ("label", *_GEOMETRY))) for s in spans if isinstance(s, dict)],
        count_boxes=partial(_box_count, spans),
        file=file,
        line=line,
        record=values.without_keys(task, "image"),
    )


def _image_of(task: dict[str, Any]) -> tuple[str, str | None, Hashable]:
    """The image's name or URL, its data URI if embedded, and what tells it from other images."""
    image = values.expect(task.get("image") or "", str, "image")
    meta = task.get("meta")
    named = task.get("path")
    if not named:
        named = meta.get("file") if isinstance(meta, dict) else None
    if image.startswith("data:"):
        digest = hashlib.sha256(image.encode()).hexdigest()
        name = str(named or task.get("text") or digest[:_DIGEST_DIGITS])
        return name, image, (digest, name)
    name = values.parse_label(image or named, "image")
    # A signed URL changes from line to line; a query that picks the image does not.
    if urls.is_url(name) and stem_and_suffix(urls.url_file_name(checked_url(name)))[1]:
        return name, None, urls.without_secrets(name)
    return name, None, name


def _has_size(span: dict[str, Any]) -> bool:
    return "width" in span and "height" in span


def _is_point_or_line(span: dict[str, Any], coordinates: int) -> bool:
    kind = str(span.get("type") or "").lower()
    two_corners = coordinates == 4 and kind in ("", "rect") and "label" in span
    under_three_points = 0 < coordinates < 6
    return under_three_points and not two_corners and not _has_size(span)


def _box_count(spans: Any) -> int:
    """Of spans that are not read. One that is malformed counts, as it does when it is skipped."""

    def is_box(span: Any) -> bool:
        with suppress(values.RecordError):
            points = values.expect(span, dict, "a span").get("points") or []
            return not _is_point_or_line(span, len(values.parse_coordinates(points, "points")))
        return True

    return sum(map(is_box, spans)) if isinstance(spans, list) else 0


def _add_span(draft: Draft, image: ImageRecord, span: dict[str, Any]) -> None:
    points = values.parse_points(span.get("points") or [], "points")
    kind = str(span.get("type") or "").lower()
    if _is_point_or_line(span, len(points)):
        draft.add_shape_without_area(image, span, None)
        return
    if len(points) < 4 and not _has_size(span):
        raise values.RecordError("the span has neither points nor x, y, width and height")
    label = values.required(span, "label")
    rest = values.without_keys(span, "label", "score", "type", *_GEOMETRY)
    if kind == "freehand":
        rest["type"] = kind
    fields: BoxFields = {"score": span.get("score"), "extras": rest}
    if len(points) < 4:
        box = [values.required(span, key) for key in ("x", "y", "width", "height")]
        draft.add_box(image, label, box, BoxFormat.XYWH, None, **fields)
    elif len(points) == 4 or kind == "rect" or (not kind and _is_upright_rectangle(points)):
        draft.add_box(image, label, shapes.extent(points), BoxFormat.XYXY, None, **fields)
    else:
        draft.add_polygon(image, label, points, None, **fields)


def _is_upright_rectangle(points: list[float]) -> bool:
    return len(points) == 8 and len(set(points[0::2])) <= 2 and len(set(points[1::2])) <= 2


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
        with open(job.path(f"{name}.jsonl"), "xb") as out:
            for batch in image_batches(part, "Writing Prodigy"):
                boxes_cxcywh = iter(batch.boxes(BoxFormat.CXCYWH).tolist())
                out.writelines(dumps(_task(job, sample, name, boxes_cxcywh)) for sample in batch)
        if job.next_step:
            continue
        job.next_step = (
            f"cd {shlex.quote(str(job.destination))} && prodigy image.manual my_dataset "
            f"{shlex.quote(f'./{name}.jsonl')} --loader jsonl --label {CLASS_FILE}"
        )


def _task(
    job: Job, sample: Sample, split: str, boxes_cxcywh: Iterator[list[float]]
) -> dict[str, Any]:
    rest = job.extras_of(sample)
    local = f"images/{split}/{sample.path}"
    meta = rest.pop("meta", None)
    task: dict[str, Any] = {
        "image": local if job.will_place_image(sample) else sample.url or local,
        "meta": {"file": sample.path, **(meta if isinstance(meta, dict) else {})},
    }
    if sample.width:
        task |= {"width": sample.width, "height": sample.height}
    without_area = rest.pop(SHAPES, [])
    if sample.labelled:
        task["spans"] = [
            *(_span(job, each, next(boxes_cxcywh)) for each in sample.annotations),
            *without_area,
        ]
    return task | rest


def _span(job: Job, annotation: Annotation, cxcywh: list[float]) -> dict[str, Any]:
    span: dict[str, Any] = {"label": annotation.label}
    if annotation.polygons:
        span |= {"type": "polygon", "points": values.xy_pairs(annotation.polygons[0])}
    else:
        x1, y1, x2, y2 = annotation.box.xyxy
        *center, width, height = cxcywh
        span |= {
            "type": "rect",
            "x": x1,
            "y": y1,
            "width": width,
            "height": height,
            "center": center,
        }
        span["points"] = [[x1, y1], [x1, y2], [x2, y2], [x2, y1]]
    if annotation.score is not None:
        span["score"] = annotation.score
    return span | job.extras_of(annotation)


PRODIGY = Format(
    name="prodigy",
    summary="Prodigy image.manual JSONL",
    family="prodigy",
    records_authors=True,
    keeps_image_bytes=True,
    box_format=BoxFormat.XYWH,
    holds=frozenset({Feature.SCORES, Feature.POLYGONS, Feature.EMPTY, Feature.UNLABELLED}),
    detect=_detect,
    read=_read,
    write=_write,
)
