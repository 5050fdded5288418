"""Writing tasks that Label Studio imports, with the labelling config that they match."""

import shlex
from collections.abc import Callable
from itertools import count
from typing import Any
from urllib.parse import quote

from annot.converters.labelstudio.reader import TIME_KEYS
from annot.converters.labelstudio.regions import SIZE_KEYS, region_value
from annot.converters.labelstudio.task_images import Task
from annot.converters.parsing.values import is_integer_id
from annot.converters.parsing.xml_files import to_xml
from annot.converters.tasks import NOTE_NAMES
from annot.converters.writing.job import Job
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema.authors import holds_only_predictions, images_by
from annot.schema.dataset import Dataset
from annot.schema.extras import SHAPES, extras_for
from annot.schema.rows import Sample

BY_A_USER = Note(
    "completed-by",
    "annotation",
    "whose completed_by names a user. Label Studio imports it only on a server that has that user",
)
# For each kind of result beside boxes: its control, and the element of each value that it offers.
_OTHER_CONTROLS = {
    "choices": ("Choices", "Choice"),
    "keypointlabels": ("KeyPointLabels", "Label"),
    "brushlabels": ("BrushLabels", "Label"),
    "textarea": ("TextArea", None),
    "rating": ("Rating", None),
    "number": ("Number", None),
    "datetime": ("DateTime", None),
}
_CONTROLS = {"rectanglelabels": "label", "polygonlabels": "polygon"}


def write_full(job: Job) -> None:
    dataset = job.dataset
    by_model = images_by(dataset, "model")[dataset.labelled]
    suggested = holds_only_predictions(dataset) or (by_model.size and by_model.all())
    _write(job, "predictions" if suggested else "annotations", lambda task: task)


def write_min(job: Job) -> None:
    _write(job, "annotations", _task_to_min)
    job.next_step = (
        "to import the labels into Label Studio, write `labelstudio`: it only exports JSON-MIN"
    )


def _write(job: Job, kind: str, to_record: Callable[[Task], dict[str, Any]]) -> None:
    """`kind` is the key that the boxes go under: "annotations" or "predictions"."""
    source_ids = job.dataset.images["source_id"].to_pylist()
    keep_ids = all(map(is_integer_id, source_ids)) and len(set(source_ids)) == len(source_ids)
    new_ids = count(1)
    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
        ids = map(int, part.images["source_id"].to_pylist()) if keep_ids else new_ids
        samples = zip(track(part, "Writing Label Studio"), ids)
        tasks = (_task(job, sample, name, key, kind) for sample, key in samples)
        job.write_records(f"{name}.json", map(to_record, tasks))
    job.write_class_list()
    job.write("label_config.xml", _labelling_config(job.dataset))
    folder = job.destination.absolute()
    job.next_step = (
        "start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(folder))}. Give a project "
        f"label_config.xml and a local storage at {folder / 'images'}, without syncing it, and "
        "import the JSON file of each split"
    )


def _labelling_config(dataset: Dataset) -> str:
    labels = [{"@value": name} for name in dataset.class_names]
    tags = ["RectangleLabels"]
    if dataset.has("polygons").any():
        tags.append("PolygonLabels")
    # Label Studio refuses a task that lacks a field which the config shows.
    fields = [own.get("data") or {} for own in extras_for(dataset.images["extras"], "labelstudio")]
    notes = [name for name in NOTE_NAMES if fields and all(name in each for each in fields)]
    view: dict[str, Any] = {
        "Text": [{"@name": name, "@value": f"${name}"} for name in notes],
        "Image": {"@name": "image", "@value": "$image"},
    }
    for tag in tags:
        view[tag] = {"@name": _CONTROLS[tag.lower()], "@toName": "image", "Label": labels}
    for (kind, name, per_region), offered in _other_controls(dataset).items():
        tag, child = _OTHER_CONTROLS[kind]
        control: dict[str, Any] = {"@name": name, "@toName": "image"}
        if per_region:
            control["@perRegion"] = "true"
        if child:
            control[child] = [{"@value": each} for each in offered]
        view.setdefault(tag, []).append(control)
    return to_xml("View", view, 0)


def _other_controls(dataset: Dataset) -> dict[tuple[str, str, bool], dict[str, None]]:
    """By kind, name and whether it is about a region: the values that the results have chosen."""
    controls: dict[tuple[str, str, bool], dict[str, None]] = {}
    for table, key in ((dataset.annotations, "results"), (dataset.images, SHAPES)):
        for own in extras_for(table["extras"], "labelstudio"):
            given = own.get(key)
            for result in given if isinstance(given, list) else ():
                kind, name = str(result.get("type")), result.get("from_name")
                if kind in _OTHER_CONTROLS and name not in (None, *_CONTROLS.values()):
                    chosen = (result.get("value") or {}).get(kind)
                    offered = controls.setdefault((kind, str(name), key == "results"), {})
                    offered |= dict.fromkeys(map(str, chosen if isinstance(chosen, list) else ()))
    return controls


def _task(job: Job, sample: Sample, split: str, key: int, kind: str) -> Task:
    rest = job.extras_of(sample)
    local = f"/data/local-files/?d={quote(f'images/{split}/{sample.path}')}"
    location = local if job.will_place_image(sample) else sample.url or local
    size = (sample.width or 0, sample.height or 0)
    results = []
    for index, annotation in enumerate(sample.annotations):
        own = job.extras_of(annotation)
        about = own.pop("results", ())
        result_type, value = region_value(annotation, size)
        result: dict[str, Any] = {
            "id": f"{key}-{index}",
            "type": result_type,
            "from_name": _CONTROLS[result_type],
        }
        result |= {"to_name": "image", **dict(zip(SIZE_KEYS, size)), "image_rotation": 0, **own}
        result["value"] = value | own.get("value", {})
        if annotation.score is not None:
            result["score"] = annotation.score
        results.append(result)
        place = {name: each for name, each in value.items() if name != result_type}
        shared = {name: result[name] for name in ("id", "to_name", *SIZE_KEYS)}
        results += [shared | each | {"value": place | each["value"]} for each in about]
    metadata = {
        "annotations": rest.pop("annotation", None),
        "predictions": rest.pop("prediction", None),
    }
    answer = {**(metadata[kind] or {}), "result": results + rest.pop(SHAPES, [])}
    if answer.get("completed_by") is not None:
        job.notes.add(BY_A_USER, detail=sample.path)
    data = {"image": location, **rest.pop("data", {})}
    return {"id": key, "data": data, **rest, kind: [answer] if sample.labelled else []}


def _task_to_min(task: Task) -> dict[str, Any]:
    answer: dict[str, Any] = next(iter(task["annotations"]), {})
    record = {**task["data"], "id": task["id"]}
    regions: dict[str, list[Any]] = {}
    for result in answer.get("result", ()):
        kept = {key: result[key] for key in (*SIZE_KEYS, "score") if key in result}
        control = result.get("from_name", "other")
        if str(result.get("type")) in _CONTROLS:
            control = "label"
        regions.setdefault(str(control), []).append(result.get("value", {}) | kept)
    times = {key: answer[key] for key in TIME_KEYS if key in answer}
    answer_id = None
    if answer:
        answer_id = answer.get("id") or task["id"]
    author = {"annotator": answer.get("completed_by"), "annotation_id": answer_id}
    return {**record, **regions, **author, **times}
