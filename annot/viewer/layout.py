"""How a dataset looks in the App: its fields, their colours, and the forms that edit them."""

from typing import Any

from annot.evaluation.verdicts import MISTAKES, Verdict
from annot.viewer.contents import Contents
from annot.viewer.fields import (
    CAPTIONS,
    CROWDS,
    DOUBTED,
    ERRORS,
    FAULTS,
    FIXES,
    FLAG_FIELDS,
    KEYPOINTS,
    LABEL_FIELDS,
    MARK_FIELDS,
    OUTLINES,
    PREDICTIONS,
    TRUTH,
    UNSURE,
    list_class,
    list_path,
)
from annot.viewer.shapes import joined_skeleton

# Captions are white, so all of these are dark. What is right is grey, and recedes.
_TRUE, _PREDICTED, _RIGHT, _IGNORED = "#00a040", "#e65100", "#546e64", "#607080"
_MISTAKE_COLORS = dict.fromkeys(MISTAKES, _PREDICTED) | {
    Verdict.WRONG_CLASS: "#f0003c",
    Verdict.BACKGROUND: "#f0003c",
    Verdict.MISSED: "#0a6cff",
}
_RECEDING = {Verdict.CORRECT: _RIGHT, Verdict.IGNORED: _IGNORED}
_VERDICT_COLORS = {
    ERRORS: _MISTAKE_COLORS,
    TRUTH: dict.fromkeys(MISTAKES, _TRUE) | _RECEDING,
    PREDICTIONS: _MISTAKE_COLORS | _RECEDING,
}
_FIELD_COLORS = {
    CAPTIONS: _IGNORED,
    FIXES: "#c000e0",
    DOUBTED: "#7b3f8c",
    ERRORS: "#f0003c",
    FAULTS: "#f0003c",
    CROWDS: _IGNORED,
    TRUTH: _TRUE,
    OUTLINES: _RIGHT,
    KEYPOINTS: "#ffe14d",
    PREDICTIONS: _PREDICTED,
    UNSURE: "#808080",
}
PLAIN_FIELDS = ("image", "original", "image_row", "findings", "mistakes", "suspicion")
# The App refuses a longer list of classes to choose from.
_MAX_LISTED_CLASSES = 1000


def declare_fields(dataset: Any, contents: Contents) -> None:
    import fiftyone as fo

    plain_fields = {
        "image": fo.StringField(),
        "original": fo.StringField(),
        "image_row": fo.IntField(),
        "findings": fo.ListField(fo.StringField()),
    }
    if contents.evaluation:
        plain_fields |= {"mistakes": fo.IntField(), "suspicion": fo.FloatField()}
    attributes = _label_attributes(contents)
    label_fields = {
        field: fo.EmbeddedDocumentField(getattr(fo, list_class(field))) for field in attributes
    }
    attribute_fields = {
        f"{list_path(field)}.{name}": kind()
        for field, kinds in attributes.items()
        for name, kind in kinds.items()
    }
    dataset.media_type = "image"
    # Two calls for all fields: `add_sample_field` reloads the dataset for each one.
    dataset._merge_sample_field_schema(plain_fields | label_fields)
    dataset._merge_sample_field_schema(attribute_fields)


def _label_attributes(contents: Contents) -> dict[str, dict[str, Any]]:
    """The label fields that these contents need, with the type of each attribute that annot adds."""
    from fiftyone import BooleanField, FloatField, IntField, StringField

    fields = {TRUTH: {"row": IntField, **dict.fromkeys(FLAG_FIELDS.values(), BooleanField)}}
    if contents.evaluation:
        judged = {"verdict": StringField, "iou": FloatField}
        fields[TRUTH] |= judged | {"partner": StringField}
        judged |= {"partner_label": StringField, "replaces": IntField}
        fields[PREDICTIONS] = fields[UNSURE] = judged | {"partner": StringField}
        fields[ERRORS] = judged | {"new_label": StringField, "area": FloatField}
        fields[DOUBTED] = {"fault": StringField, "removes": BooleanField, "replaces": IntField}
        fields[FIXES] = fields[DOUBTED] | {"new_label": StringField}
    truth = contents.truth
    if any(case.box is not None for group in contents.finding_groups for case in group.violations):
        fields[FAULTS] = {"code": StringField}
    if truth.has("crowd").any():
        fields[CROWDS] = {}
    if fields.keys() & set(MARK_FIELDS):
        fields[CAPTIONS] = {"of": StringField, "look": StringField}
    if (truth.has("polygons") | truth.has("rotation")).any():
        fields[OUTLINES] = {"row": IntField}
    if truth.has("keypoints").any():
        fields[KEYPOINTS] = {"row": IntField}
    return fields


def declare_skeleton(dataset: Any, contents: Contents) -> None:
    from fiftyone import KeypointSkeleton

    skeleton = joined_skeleton(contents.truth.classes)
    if skeleton.names and dataset.has_field(KEYPOINTS):
        dataset.skeletons[KEYPOINTS] = KeypointSkeleton(labels=skeleton.names, edges=skeleton.edges)


def configure_app(dataset: Any, contents: Contents) -> None:
    import fiftyone as fo

    fields = list(filter(dataset.has_field, LABEL_FIELDS))
    config = dataset.app_config
    # The App draws the fields in the order of its sidebar.
    config.sidebar_groups = fo.DatasetAppConfig.default_sidebar_groups(dataset)
    for group in config.sidebar_groups:
        if group.name == "labels":
            group.paths = list(dict.fromkeys([*fields, *group.paths]))
    shown = [field for field in fields if field != UNSURE]
    shown += filter(dataset.has_field, ["mistakes"])
    config.active_fields = fo.ActiveFields(paths=shown, exclude=False)
    # Without a model, the labels have the colours of their classes.
    colored = fields if contents.evaluation else [CAPTIONS, FAULTS, CROWDS, KEYPOINTS]
    config.color_scheme = fo.ColorScheme(
        color_by="value", fields=[_colors(field) for field in colored if field in fields]
    )
    _allow_editing(dataset, contents)
    dataset.save()


def _colors(field: str) -> dict[str, Any]:
    """The App colours all fields by value or none. A box without the attribute has the value None."""
    verdicts = _VERDICT_COLORS.get(ERRORS if field == CAPTIONS else field, {})
    by_value = {verdict.label: color for verdict, color in verdicts.items()}
    if field == CAPTIONS:
        by_value |= {each: _FIELD_COLORS[each] for each in MARK_FIELDS}
    by_value["None"] = _FIELD_COLORS[field]
    return {
        "path": field,
        "fieldColor": _FIELD_COLORS[field],
        "colorByAttribute": "look" if field == CAPTIONS else "verdict",
        "valueColors": [{"value": value, "color": color} for value, color in by_value.items()],
    }


def _allow_editing(dataset: Any, contents: Contents) -> None:
    """The Annotate tab shows only fields that have a schema. One that the user has made stays."""
    names = list(contents.truth.class_names)
    classes: dict[str, Any] = {"component": "text"}
    if 0 < len(names) <= _MAX_LISTED_CLASSES:
        classes = {"component": "dropdown", "classes": names}
    flags = [
        {"name": name, "type": "bool", "component": "checkbox"} for name in FLAG_FIELDS.values()
    ]
    schemas = {
        field: {"type": list_class(field).lower(), "attributes": attributes, **classes}
        for field, attributes in ((TRUTH, flags), (OUTLINES, []))
        if dataset.has_field(field)
    }
    dataset.set_label_schemas(schemas | dataset.label_schemas)
    dataset.active_label_schemas = list(dict.fromkeys([*schemas, *dataset.active_label_schemas]))
