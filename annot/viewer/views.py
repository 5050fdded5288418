"""The saved views. Each hides the marks that would cover what it is about.

None filters a field that is edited by hand. The App saves an edit by the label's position in what
it shows, so in such a view it would change another box, and delete those that are hidden.
"""

from typing import Any

from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import MISTAKES, Verdict
from annot.viewer.contents import Contents
from annot.viewer.fields import (
    CAPTIONS,
    CROWDS,
    DOUBTED,
    ERRORS,
    FAULTS,
    FIXES,
    LABEL_FIELDS,
    MARK_FIELDS,
    OWN_FIELDS,
    PREDICTIONS,
    TRUTH,
    UNSURE,
    list_path,
)

FIRST_VIEW = "mistakes"
_MAX_CONFUSIONS = 8
# FiftyOne limits the length of a view's name.
_MAX_CLASS_NAME_LENGTH = 30


def save_views(dataset: Any, contents: Contents) -> None:
    views = {}
    if contents.evaluation:
        compared = _with_only(dataset, ERRORS, CROWDS, PREDICTIONS, UNSURE)
        views[FIRST_VIEW] = compared.sort_by([("mistakes", -1), ("suspicion", -1)])
        if contents.audit and contents.audit.suspects:
            views |= _suspect_views(dataset)
        views |= _mistake_views(compared, contents.evaluation)
        views["false alarms by confidence"] = _errors(dataset, Verdict.BACKGROUND, "confidence")
        views["misses by size"] = _errors(dataset, Verdict.MISSED, "area")
        views["predicted objects"] = _patches(dataset, PREDICTIONS)
    views["true objects"] = _patches(dataset, TRUTH)
    for code in dataset.distinct("findings"):
        view = _with_only(dataset, FAULTS, CROWDS).match({"findings": code})
        if dataset.has_field(FAULTS):
            view = _marks_where(view, FAULTS, _equals("code", code), only_matches=False)
        views[f"check: {code}"] = view
    for name, view in views.items():
        if not dataset.has_saved_view(name):
            dataset.save_view(name, view)
        elif not _has_patches(view):  # patches may have tags
            dataset.save_view(name, view, overwrite=True)


def _with_only(dataset: Any, *fields: str) -> Any:
    """Other marks and predictions are emptied. Once excluded, they are drawn in another order."""
    from fiftyone import ViewField

    kept = (*fields, *OWN_FIELDS, CAPTIONS)
    view = _emptied(dataset, [each for each in LABEL_FIELDS if each not in kept])
    if not dataset.has_field(CAPTIONS):
        return view
    return view.filter_labels(CAPTIONS, ViewField("of").is_in(fields), only_matches=False)


def _marks_where(view: Any, field: str, condition: Any, *, only_matches: bool = True) -> Any:
    """With their repeated captions."""
    view = view.filter_labels(field, condition, only_matches=only_matches)
    return view.filter_labels(CAPTIONS, condition | ~_equals("of", field), only_matches=False)


def _emptied(dataset: Any, fields: list[str]) -> Any:
    view = dataset.view()
    for field in filter(dataset.has_field, fields):
        view = view.filter_labels(field, False, only_matches=False)
    return view


def _suspect_views(dataset: Any) -> dict[str, Any]:
    """A click selects the box with the nearest edge, so `suspects` has none but the fixes'."""
    suspects = _with_only(dataset, FIXES, DOUBTED)
    suspects = suspects.match({f"{list_path(FIXES)}.0": {"$exists": True}})
    suspects = suspects.sort_by("suspicion", reverse=True)
    return {
        "suspects": suspects.exclude_fields(list(filter(dataset.has_field, OWN_FIELDS))),
        "suspects among all labels": suspects,
        "proposed fixes": _patches(dataset, FIXES, order="confidence"),
    }


def _mistake_views(compared: Any, evaluation: Evaluation) -> dict[str, Any]:
    views = {}
    for kind in MISTAKES:
        if len(evaluation.mistake_rows(kind)):
            of_kind = _equals("verdict", kind.label)
            view = _marks_where(compared, ERRORS, of_kind)
            views[kind.label] = view.filter_labels(PREDICTIONS, of_kind, only_matches=False)
    for rank, (true, predicted, _) in enumerate(evaluation.confusions[:_MAX_CONFUSIONS], 1):
        confused = _equals("verdict", Verdict.WRONG_CLASS.label) & _equals("partner_label", true)
        names = " taken for ".join(name[:_MAX_CLASS_NAME_LENGTH] for name in (true, predicted))
        view = _marks_where(compared, ERRORS, confused & _equals("new_label", predicted))
        views[f"confusion {rank}: {names}"] = view.filter_labels(
            PREDICTIONS, confused & _equals("label", predicted)
        )
    return views


def _equals(field: str, text: str) -> Any:
    from fiftyone import ViewExpression, ViewField

    # Without `$literal`, MongoDB would read a text such as "$x" as a field.
    return ViewField(field) == ViewExpression({"$literal": text})


def _errors(dataset: Any, kind: Verdict, order: str) -> Any:
    return _patches(dataset, ERRORS, {f"{ERRORS}.verdict": kind.label}, order)


def _patches(
    dataset: Any, field: str, query: dict[str, str] | None = None, order: str | None = None
) -> Any:
    """`to_patches` would copy every box now. This leaves that to whoever opens the view."""
    from fiftyone import DatasetView, Match, SortBy, ToPatches

    # The other marks come along, empty. A field that leaves the App returns at the bottom.
    marks = [each for each in MARK_FIELDS if each != field and dataset.has_field(each)]
    stages = [*_emptied(dataset, marks)._stages, ToPatches(field, other_fields=marks)]
    if query:
        stages.append(Match(query))
    if order:
        stages.append(SortBy(f"{field}.{order}", reverse=True))
    return DatasetView(dataset, _stages=stages)


def _has_patches(view: Any) -> bool:
    return any(stage.has_view for stage in view._stages)
