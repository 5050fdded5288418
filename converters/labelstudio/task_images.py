"""Which image a task's regions are on. A task may have several, or a list of pages."""

from collections.abc import Iterator
from typing import Any

from annot.converters.parsing import values
from annot.files.names import stem_and_suffix

Task = dict[str, Any]
_ANSWER_KEYS = ("annotations", "predictions", "drafts")


def _is_picture(value: Any) -> bool:
    """The name of a local file stands after the question mark, and that of any other before it."""
    return isinstance(value, str) and any(stem_and_suffix(each)[1] for each in value.split("?"))


def image_location(task: Task) -> tuple[str, str]:
    """The key in `data` that holds the image, and its value."""
    data = task.get("data")
    texts = {k: v for k, v in data.items() if isinstance(v, str)} if isinstance(data, dict) else {}
    pictures = (key for key, value in texts.items() if _is_picture(value))
    key = "image" if "image" in texts else next(pictures, None) or next(iter(texts), "image")
    return key, texts.get(key, "")


def _results(task: Task) -> Iterator[dict[str, Any]]:
    for key in _ANSWER_KEYS:
        for answer in _dicts(task.get(key)):
            yield from _dicts(answer.get("result"))


def _dicts(given: Any) -> list[dict[str, Any]]:
    return [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []


def _is_placed(result: dict[str, Any]) -> bool:
    value = result.get("value")
    return isinstance(value, dict) and not value.keys().isdisjoint(
        ("x", "points", "vertices", "rle")
    )


def one_for_each_image(task: Task) -> list[Task]:
    """Tasks of one image each. Where the export does not say which image a region is on, it raises."""
    data = task.get("data")
    if not isinstance(data, dict):
        return [task]
    if any(
        str(each.get("type")).startswith("video") or "sequence" in (each.get("value") or ())
        for each in _results(task)
        if isinstance(each.get("value"), dict)
    ):
        raise values.RecordError(
            "this task is a video, which annot does not read; label its frames as images"
        )
    placed = list(filter(_is_placed, _results(task)))
    pictures = [key for key, value in data.items() if _is_picture(value)]
    lists = [
        key
        for key, value in data.items()
        if isinstance(value, list) and value and all(map(_is_picture, value))
    ]
    if lists and (not pictures or any("item_index" in each for each in placed)):
        pages = data[lists[0]]
        if len(pages) > 1 and any(
            each.get("item_index") not in range(len(pages)) for each in placed
        ):
            raise values.RecordError(
                "a region does not say which page it is on; export JSON, not JSON-MIN"
            )
        return [
            _part(task, lists, page, "item_index", index, len(pages) > 1)
            for index, page in enumerate(pages)
        ]
    targets = {str(each.get("to_name")) for each in placed}
    if len(pictures) < 2 or not targets or targets == {"image"} <= set(pictures):
        return [task]
    if targets <= set(pictures):
        return [_part(task, pictures, data[key], "to_name", key, True) for key in sorted(targets)]
    controls = {str(each.get("from_name")) for each in placed}
    if "image" in pictures and len(targets) == 1 and (targets != {"None"} or len(controls) == 1):
        return [task]
    raise values.RecordError(
        f"the task has the images {' and '.join(pictures)}, and the export does not say which of them "
        "a region is on. It does in JSON, if each <Image> is named like its key in the data"
    )


def _part(
    task: Task, keys: list[str], location: str, field: str, wanted: object, narrow: bool
) -> Task:
    """The task with only this image, and only the results whose `field` is `wanted`."""

    def narrowed(answer: dict[str, Any]) -> dict[str, Any]:
        results = _dicts(answer.get("result"))
        own = [each for each in results if not narrow or each.get(field, wanted) == wanted]
        return answer | {"result": [values.without_keys(each, "item_index") for each in own]}

    answers = {key: list(map(narrowed, _dicts(task[key]))) for key in _ANSWER_KEYS if key in task}
    data = {**values.without_keys(task["data"], *keys), "image": location}
    return task | answers | {"id": None, "data": data}
