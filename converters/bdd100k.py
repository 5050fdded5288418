"""BDD100K's labels, in the JSON of its tool Scalabel: a list of frames."""

from typing import Any

from annot.converters.parsing import values
from annot.converters.parsing.json_files import load_object
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Outline
from annot.converters.spec import Feature, Format
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat


def _is_frames(outline: Outline) -> bool:
    if outline.is_list:
        return {"name", "labels"} <= outline.keys
    return {"frames", "config"} <= outline.keys


def _read(draft: Draft) -> None:
    for file in draft.json_files(_is_frames):
        with draft.record(file):
            frames = draft.source.json(file).records("frames")
            for raw, line in track(frames.each(), "Reading BDD100K", len(frames.raws)):
                with draft.record(file, line) as record:
                    frame = load_object(raw)
                    labels = values.expect(frame.get("labels") or [], list, "labels")
                    record.boxes = len(labels)
                    image = _add_frame(draft, frame, file, line)
                    for label in labels:
                        with draft.box_record(image, line):
                            _add_label(draft, image, values.expect(label, dict, "a label"), line)


def _add_frame(draft: Draft, frame: dict[str, Any], file: str, line: int) -> ImageRecord:
    size = values.expect(frame.get("size") or {}, dict, "size")
    return draft.images.add(
        values.parse_label(frame.get("name"), "name"),
        file,
        line,
        split=draft.source.tree.split_of_file(file),
        declared_size=values.declared_size(size.get("width"), size.get("height")),
        extras=values.without_keys(frame, "name", "labels", "size"),
    )


def _add_label(draft: Draft, image: ImageRecord, label: dict[str, Any], line: int) -> None:
    if not label.get("box2d"):  # a lane or a drivable area
        draft.add_shape_without_area(image, label, line)
        return
    attributes = dict(values.expect(label.get("attributes") or {}, dict, "attributes"))
    crowd, occluded, truncated = (
        values.parse_flag(attributes.pop(name, None)) for name in ("crowd", "occluded", "truncated")
    )
    draft.add_box(
        image,
        values.required(label, "category"),
        values.named_box(values.expect(label["box2d"], dict, "box2d")),
        BoxFormat.XYXY,
        line,
        score=label.get("score"),
        crowd=crowd,
        occluded=occluded,
        truncated=truncated,
        source_id=values.parse_id(label.get("id")),
        extras=attributes,
    )


BDD100K = Format(
    name="bdd100k",
    summary="BDD100K and Scalabel JSON",
    family="bdd100k",
    box_format=BoxFormat.XYXY,
    holds=frozenset(
        {Feature.SCORES, Feature.CROWD, Feature.TRUNCATED, Feature.OCCLUDED, Feature.EMPTY}
    ),
    detect=lambda source: source.find_json(_is_frames),
    read=_read,
)
