"""Writing tasks that Label Studio imports, with the labelling config that they match."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from annot.converters.labelstudio.reader import Task
from annot.converters.labelstudio.regions import SIZE_KEYS, region_value
from annot.converters.parsing.values import is_integer
from annot.converters.parsing.xml_files import to_xml
from annot.converters.writing.job import Job
from annot.runtime.progress import track
from annot.schema.authors import holds_only_predictions
from annot.schema.extras import SHAPES
from annot.schema.rows import Sample

_CONTROLS = {"rectanglelabels": "label", "polygonlabels": "polygon"}


def write_full(job: Job) -> None:
    kind = "predictions" if holds_only_predictions(job.dataset) else "annotations"
    _write(job, kind, lambda task: task)


def write_min(job: Job) -> None:
    _write(job, "annotations", _flattened)


def _write(job: Job, kind: str, shaped: Callable[[Task], dict[str, Any]]) -> None:
    given = job.dataset.images["source_id"].to_pylist()
    keep_ids = all(map(is_integer, given)) and len(set(given)) == len(given)
    numbers = iter(range(1, len(given) + 1))
    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
        keys = (
            int(key) if keep_ids else next(numbers) for key in part.images["source_id"].to_pylist()
        )
        samples = zip(track(part, "Writing Label Studio"), keys)
        job.write_records(
            f"{name}.json", (shaped(_task(job, sample, name, key, kind)) for sample, key in samples)
        )
    job.write_class_list()
    labels = [{"@value": name} for name in job.dataset.class_names]
    view: dict[str, Any] = {"Image": {"@name": "image", "@value": "$image"}}
    view["RectangleLabels"] = {
        "@name": _CONTROLS["rectanglelabels"],
        "@toName": "image",
        "Label": labels,
    }
    if job.dataset.has("polygons").any():
        view["PolygonLabels"] = {
            "@name": _CONTROLS["polygonlabels"],
            "@toName": "image",
            "Label": labels,
        }
    job.write("label_config.xml", to_xml("View", view, 0))
    job.next_step = (
        f"in Label Studio, serve {job.destination} as local files, use its label_config.xml, "
        "and import its JSON files"
    )


def _task(job: Job, sample: Sample, split: str, key: int, kind: str) -> Task:
    rest = job.own(sample)
    local = f"/data/local-files/?d={quote(f'images/{split}/{sample.path}')}"
    location = local if job.places_image(sample) else sample.url or local
    size = (sample.width or 0, sample.height or 0)
    results = []
    for index, annotation in enumerate(sample.annotations):
        own = job.own(annotation)
        result_type, value = region_value(annotation, size)
        result: dict[str, Any] = {
            "id": f"{key}-{index}",
            "type": result_type,
            "from_name": _CONTROLS[result_type],
        }
        result |= {"to_name": "image", **dict(zip(SIZE_KEYS, size)), "image_rotation": 0, **own}
        result["value"] = value | own.get("value", {})
        results.append(result if annotation.score is None else result | {"score": annotation.score})
    about = rest.pop("annotation", None), rest.pop("prediction", None)
    answer: dict[str, Any] = {
        **(about[kind == "predictions"] or {}),
        "result": results + rest.pop(SHAPES, []),
    }
    data = {"image": location, **rest.pop("data", {})}
    return {"id": key, "data": data, **rest, kind: [answer] if sample.labelled else []}


def _flattened(task: Task) -> dict[str, Any]:
    answer: dict[str, Any] = next(iter(task["annotations"]), {})
    record = {**task["data"], "id": task["id"]}
    regions: dict[str, list[Any]] = {}
    for result in answer.get("result", ()):
        kept = {key: result[key] for key in (*SIZE_KEYS, "score") if key in result}
        control = (
            "label" if str(result.get("type")) in _CONTROLS else result.get("from_name", "other")
        )
        regions.setdefault(str(control), []).append(result.get("value", {}) | kept)
    about: dict[str, Any] = {
        key: answer[key] for key in ("created_at", "updated_at", "lead_time") if key in answer
    }
    key = (answer.get("id") or task["id"]) if answer else None
    return (
        record | regions | {"annotator": answer.get("completed_by"), "annotation_id": key, **about}
    )
