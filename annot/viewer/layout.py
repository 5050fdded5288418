"""How a dataset looks in the App: its fields, colours and saved views."""

from typing import Any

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
    list_path,
)

_MOST_CONFUSIONS = 8
_COLORS = {TRUTH: "#00c853", PREDICTIONS: "#ff6d00", UNSURE: "#9e9e9e", FIXES: "#d500f9"}


def declare_fields(dataset: Any, contents: Contents) -> None:
    import fiftyone as fo

    annotations = contents.truth.annotations
    plain = {"image": fo.StringField, "image_row": fo.IntField}
    labels = {TRUTH: fo.Detections}
    attributes = {
        TRUTH: {"row": fo.IntField, **dict.fromkeys(FLAG_FIELDS.values(), fo.BooleanField)}
    }
    if contents.evaluation:
        plain |= {"mistakes": fo.IntField, "suspicion": fo.FloatField}
        labels |= dict.fromkeys((PREDICTIONS, UNSURE, FIXES), fo.Detections)
        judged = {"verdict": fo.StringField, "iou": fo.FloatField, "partner": fo.StringField}
        attributes[TRUTH] |= judged
        attributes |= dict.fromkeys(
            (PREDICTIONS, UNSURE),
            judged | {"partner_label": fo.StringField, "replaces": fo.IntField},
        )
        attributes[FIXES] = {
            "fault": fo.StringField,
            "removes": fo.BooleanField,
            "replaces": fo.IntField,
        }
    for name, kind, columns in (
        (OUTLINES, fo.Polylines, ("polygons", "rotation")),
        (KEYPOINTS, fo.Keypoints, ("keypoints",)),
    ):
        if any(annotations[column].null_count < len(annotations) for column in columns):
            labels[name], attributes[name] = kind, {"row": fo.IntField}
    dataset.media_type = "image"
    schema = {name: kind() for name, kind in plain.items()} | {
        "findings": fo.ListField(fo.StringField())
    }
    # Two calls for all fields: `add_sample_field` reloads the dataset for each one.
    dataset._merge_sample_field_schema(
        schema | {name: fo.EmbeddedDocumentField(kind) for name, kind in labels.items()}
    )
    dataset._merge_sample_field_schema(
        {
            f"{list_path(name)}.{key}": kind()
            for name in attributes
            for key, kind in attributes[name].items()
        }
    )
    if contents.evaluation:
        shown = [name for name in labels if name != UNSURE]
        dataset.app_config.active_fields = fo.ActiveFields(
            paths=[*shown, "mistakes"], exclude=False
        )
        colors = [{"path": path, "fieldColor": color} for path, color in _COLORS.items()]
        dataset.app_config.color_scheme = fo.ColorScheme(color_by="field", fields=colors)
    else:
        dataset.app_config.color_scheme = fo.ColorScheme(color_by="value")
    dataset.save()


def save_views(dataset: Any, contents: Contents) -> None:
    from fiftyone import DatasetView, ToPatches, ViewExpression, ViewField

    def equal(field: str, text: str) -> Any:
        return ViewField(field) == ViewExpression(
            {"$literal": text}
        )  # MongoDB reads "$x" as a field

    def patches(field: str) -> Any:
        """`to_patches` would copy every box now. This leaves that to whoever opens the view."""
        return DatasetView(dataset, _stages=[ToPatches(field)])

    views = {"true objects": patches(TRUTH)}
    if contents.evaluation and contents.audit:
        views["predicted objects"] = patches(PREDICTIONS)
        for kind in MISTAKES:
            if contents.evaluation.mistakes_per_image(kind).any():
                field = TRUTH if kind is Verdict.MISSED else PREDICTIONS
                views[kind.label] = dataset.filter_labels(field, equal("verdict", kind.label))
        for rank, (true, predicted, _) in enumerate(
            contents.evaluation.confusions[:_MOST_CONFUSIONS], 1
        ):
            wrong = (
                equal("verdict", Verdict.WRONG_CLASS.label)
                & equal("partner_label", true)
                & equal("label", predicted)
            )
            views[f"confusion {rank}: {true[:30]} taken for {predicted[:30]}"] = (
                dataset.filter_labels(PREDICTIONS, wrong)
            )
        if contents.audit.suspects:
            doubted = dataset.match(ViewField("suspicion") >= contents.audit.least_score)
            views["suspects"] = doubted.sort_by("suspicion", reverse=True)
    for code in dataset.distinct("findings"):
        views[f"check: {code}"] = dataset.match({"findings": code})
    for name, view in views.items():
        dataset.save_view(name, view)
