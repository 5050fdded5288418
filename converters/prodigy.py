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
from annot.converters.parsing.json_files import dumps, json_lines, load_object
from annot.converters.reading.answers import Answer, Referee
from annot.converters.reading.class_lists import CLASS_FILE
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord, checked_url, decode_base64
from annot.converters.reading.source import Outline, Source
from annot.converters.spec import Feature, Format
from annot.converters.writing.job import Job, in_batches
from annot.files import urls
from annot.files.names import split_suffix
from annot.runtime.progress import track
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat
from annot.schema.extras import SHAPES
from annot.schema.rows import Annotation, Sample

_GEOMETRY = ("points", "x", "y", "width", "height", "center")
# With an answer or hashes in it, Prodigy would take a task as done.
_NOT_KEPT = ("image", "path", "spans", "width", "height", "answer", "_input_hash", "_task_hash")


def _is_task_list(outline: Outline) -> bool:
    return outline.is_list and "spans" in outline.keys


def _is_task_file(source: Source, file: str) -> bool:
    """Broken lines are passed over here, to be reported by the reader."""
    try:
        for line, _ in islice(json_lines(source.tree.path(file)), 50):
            marks = (b'"spans"', b'"image_manual"', b'"_input_hash"', b'"image":')
            if any(mark in line for mark in marks) and b'"file_name"' not in line[:200]:
                return True
    except (values.RecordError, OSError):
        return True
    return False


def _detect(source: Source) -> str | None:
    lines = (file for file in source.tree.sample(".jsonl") if _is_task_file(source, file))
    lists = (file for file in source.tree.sample(".json") if _is_task_list(source.outline(file)))
    return next(lines, None) or next(lists, None)


def _tasks(draft: Draft) -> Iterator[tuple[str, bytes | Raw, int]]:
    tree = draft.source.tree
    for file in tree.with_suffix(".jsonl"):
        if tree.is_file or _is_task_file(draft.source, file):
            with draft.record(file):
                yield from ((file, *each) for each in json_lines(tree.path(file)))
    for file in draft.json_files(_is_task_list):
        with draft.record(file):
            yield from ((file, *each) for each in draft.source.json(file).records().each())


def _read(draft: Draft) -> None:
    images: dict[Hashable, tuple[ImageRecord, list[Answer]]] = {}
    for file, content, line in track(_tasks(draft), "Reading Prodigy"):
        with draft.record(file, line) as record:
            task = load_object(content)
            record.boxes = partial(_box_count, task.get("spans"))
            answer = _answer(task, file, line)
            split = draft.source.tree.split_of_file(file)
            name, embedded, identity = _image_of(task)
            if (split, identity) not in images:
                size = values.declared_size(task.get("width"), task.get("height"))
                pixels = decode_base64(embedded) if embedded else None
                image = draft.images.add(
                    name,
                    file,
                    line,
                    content=pixels,
                    split=split,
                    labelled=False,
                    declared_size=size,
                )
                images[split, identity] = image, []
            image, answers = images[split, identity]
            image.size = image.size or values.declared_size(task.get("width"), task.get("height"))
            image.extras = _kept(task)
            if "spans" in task or "answer" in task:
                answers.append(answer)
    referee = Referee(draft)
    for image, answers in track(images.values(), "Reading spans"):
        if chosen := referee.settle(answers, image.path):
            image.labelled, image.label_file, image.line = True, chosen.file, chosen.line
            image.extras = _kept(chosen.record)
            image.author = "person" if chosen.submitted else None
            for span in chosen.record.get("spans") or ():
                with draft.box_record(image, chosen.line):
                    _add_span(draft, image, values.expect(span, dict, "a span"))
    referee.finish()


def _kept(task: dict[str, Any]) -> dict[str, Any]:
    return values.others(task, *_NOT_KEPT, SHAPES)


def _answer(task: dict[str, Any], file: str, line: int) -> Answer:
    verdict = str(task.get("answer") or "accept").strip().lower()
    if verdict not in ("accept", "reject", "ignore"):
        raise values.RecordError(f"answer must be accept, reject or ignore; got {task['answer']!r}")
    full = [str(task[key]) for key in ("_annotator_id", "_session_id") if task.get(key)]
    spans = values.expect(task.get("spans") or [], list, "spans")
    boxes = [tuple(map(s.get, ("label", *_GEOMETRY))) for s in spans if isinstance(s, dict)]
    time = task.get("_timestamp")
    return Answer(
        (*full, *(name.rpartition("-")[2] for name in full)),
        None if time is None else values.float_or_nan(time),
        bool(task.get("answer")),
        verdict == "accept",
        boxes,
        partial(_box_count, spans),
        file,
        line,
        values.others(task, "image"),
    )


def _image_of(task: dict[str, Any]) -> tuple[str, str | None, Hashable]:
    """The image's name or URL, its data URI if embedded, and what tells it from other images."""
    image = values.expect(task.get("image") or "", str, "image")
    meta = task.get("meta")
    named = task.get("path") or (meta.get("file") if isinstance(meta, dict) else None)
    if image.startswith("data:"):
        digest = hashlib.sha256(image.encode()).hexdigest()
        name = str(named or task.get("text") or digest[:12])
        return name, image, (digest, name)
    name = values.label(image or named, "image")
    # A signed URL changes from line to line; a query that picks the image does not.
    signed = urls.is_url(name) and split_suffix(urls.url_file_name(checked_url(name)))[1]
    return name, None, urls.public_part(name) if signed else name


def _is_point_or_line(span: dict[str, Any], coordinates: int) -> bool:
    kind = str(span.get("type") or "").lower()
    two_corners = coordinates == 4 and kind in ("", "rect") and "label" in span
    return 0 < coordinates < 6 and not two_corners and not ("width" in span and "height" in span)


def _box_count(spans: Any) -> int:
    """Of spans that are not read. One that is malformed counts, as it does when it is skipped."""

    def is_box(span: Any) -> bool:
        with suppress(values.RecordError):
            points = values.expect(span, dict, "a span").get("points") or []
            return not _is_point_or_line(span, len(values.coordinates(points, "points")))
        return True

    return sum(map(is_box, spans)) if isinstance(spans, list) else 0


def _add_span(draft: Draft, image: ImageRecord, span: dict[str, Any]) -> None:
    points = values.points(span.get("points") or [], "points")
    kind = str(span.get("type") or "").lower()
    if _is_point_or_line(span, len(points)):
        draft.add_shape_without_area(image, span, None)
        return
    if len(points) < 4 and not ("width" in span and "height" in span):
        raise values.RecordError("the span has neither points nor x, y, width and height")
    label = values.required(span, "label")
    rest = values.others(span, "label", "score", "type", *_GEOMETRY)
    fields = {
        "score": span.get("score"),
        "extras": rest | ({"type": kind} if kind == "freehand" else {}),
    }
    if len(points) < 4:
        box = [values.required(span, side) for side in ("x", "y", "width", "height")]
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
            for batch in in_batches(part, "Writing Prodigy"):
                centred = iter(batch.boxes(BoxFormat.CXCYWH).tolist())
                out.writelines(dumps(_task(job, sample, name, centred)) for sample in batch)
        job.next_step = job.next_step or (
            f"cd {shlex.quote(str(job.destination))} && prodigy image.manual my_dataset "
            f"{shlex.quote(f'./{name}.jsonl')} --loader jsonl --label {CLASS_FILE}"
        )


def _task(job: Job, sample: Sample, split: str, centred: Iterator[list[float]]) -> dict[str, Any]:
    rest = job.own(sample)
    local = f"images/{split}/{sample.path}"
    meta = rest.pop("meta", None)
    task: dict[str, Any] = {
        "image": local if job.places_image(sample) else sample.url or local,
        "meta": {"file": sample.path, **(meta if isinstance(meta, dict) else {})},
    }
    if sample.width:
        task |= {"width": sample.width, "height": sample.height}
    without_area = rest.pop(SHAPES, [])
    if sample.labelled:
        task["spans"] = [
            *(_span(job, each, next(centred)) for each in sample.annotations),
            *without_area,
        ]
    return task | rest


def _span(job: Job, annotation: Annotation, cxcywh: list[float]) -> dict[str, Any]:
    span: dict[str, Any] = {"label": annotation.label}
    if annotation.polygons:
        span |= {"type": "polygon", "points": values.pairs(annotation.polygons[0])}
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
    return span | job.own(annotation)


PRODIGY = Format(
    name="prodigy",
    summary="Prodigy image.manual JSONL",
    family="prodigy",
    keeps_image_bytes=True,
    box_format=BoxFormat.XYWH,
    holds=frozenset({Feature.SCORES, Feature.POLYGONS, Feature.EMPTY, Feature.UNLABELLED}),
    detect=_detect,
    read=_read,
    write=_write,
)
