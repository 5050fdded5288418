"""How a dataset looks in the App: its fields, colours and saved views."""

from typing import Any

from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import MISTAKES, Verdict
from annot.viewer.contents import Contents
from annot.viewer.documents import (
    FIXES,
    FLAG_FIELDS,
    KEYPOINTS,
    OUTLINES,
    PREDICTIONS,
    TRUTH,
    UNSURE,
    list_class,
    list_path,
)

_MAX_CONFUSIONS = 8
# FiftyOne limits the length of a view's name.
_MAX_CLASS_NAME_LENGTH = 30
_COLORS = {TRUTH: "#00c853", PREDICTIONS: "#ff6d00", UNSURE: "#9e9e9e", FIXES: "#d500f9"}


def declare_fields(dataset: Any, contents: Contents) -> None:
    import fiftyone as fo

    plain_fields = {
        "image": fo.StringField(),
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
    if contents.evaluation:
        shown = [field for field in label_fields if field != UNSURE]
        dataset.app_config.active_fields = fo.ActiveFields(
            paths=[*shown, "mistakes"], exclude=False
        )
        colors = [{"path": path, "fieldColor": color} for path, color in _COLORS.items()]
        dataset.app_config.color_scheme = fo.ColorScheme(color_by="field", fields=colors)
    else:
        dataset.app_config.color_scheme = fo.ColorScheme(color_by="value")
    dataset.save()


def _label_attributes(contents: Contents) -> dict[str, dict[str, Any]]:
    """The label fields that these contents need, with the type of each attribute that annot adds."""
    from fiftyone import BooleanField, FloatField, IntField, StringField

    fields = {TRUTH: {"row": IntField, **dict.fromkeys(FLAG_FIELDS.values(), BooleanField)}}
    if contents.evaluation:
        judged = {"verdict": StringField, "iou": FloatField, "partner": StringField}
        fields[TRUTH] |= judged
        for field in (PREDICTIONS, UNSURE):
            fields[field] = judged | {"partner_label": StringField, "replaces": IntField}
        fields[FIXES] = {"fault": StringField, "removes": BooleanField, "replaces": IntField}
    truth = contents.truth
    if (truth.has("polygons") | truth.has("rotation")).any():
        fields[OUTLINES] = {"row": IntField}
    if truth.has("keypoints").any():
        fields[KEYPOINTS] = {"row": IntField}
    return fields


def save_views(dataset: Any, contents: Contents) -> None:
    from fiftyone import ViewField

    views = {"true objects": _patches(dataset, TRUTH)}
    if contents.evaluation:
        views["predicted objects"] = _patches(dataset, PREDICTIONS)
        views |= _mistake_views(dataset, contents.evaluation)
    if contents.audit and contents.audit.suspects:
        suspects = dataset.match(ViewField("suspicion") >= contents.audit.min_score)
        views["suspects"] = suspects.sort_by("suspicion", reverse=True)
    for code in dataset.distinct("findings"):
        views[f"check: {code}"] = dataset.match({"findings": code})
    for name, view in views.items():
        dataset.save_view(name, view)


def _mistake_views(dataset: Any, evaluation: Evaluation) -> dict[str, Any]:
    views = {}
    for kind in MISTAKES:
        if len(evaluation.mistake_rows(kind)):
            field = TRUTH if kind is Verdict.MISSED else PREDICTIONS
            views[kind.label] = dataset.filter_labels(field, _equals("verdict", kind.label))
    for rank, (true, predicted, _) in enumerate(evaluation.confusions[:_MAX_CONFUSIONS], 1):
        confused = (
            _equals("verdict", Verdict.WRONG_CLASS.label)
            & _equals("partner_label", true)
            & _equals("label", predicted)
        )
        names = " taken for ".join(name[:_MAX_CLASS_NAME_LENGTH] for name in (true, predicted))
        views[f"confusion {rank}: {names}"] = dataset.filter_labels(PREDICTIONS, confused)
    return views


def _equals(field: str, text: str) -> Any:
    from fiftyone import ViewExpression, ViewField

    # Without `$literal`, MongoDB would read a text such as "$x" as a field.
    return ViewField(field) == ViewExpression({"$literal": text})


def _patches(dataset: Any, field: str) -> Any:
    """`to_patches` would copy every box now. This leaves that to whoever opens the view."""
    from fiftyone import DatasetView, ToPatches

    return DatasetView(dataset, _stages=[ToPatches(field)])
