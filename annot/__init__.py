"""Convert, inspect, train on and review object-detection datasets.

Each name is imported on first use, so that `import annot` loads nothing heavy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from annot.auditing.api import Audit as Audit
    from annot.auditing.api import audit as audit
    from annot.checks.api import check as check
    from annot.checks.fixing import fix as fix
    from annot.converters.converting import convert as convert
    from annot.converters.huggingface.objects import from_hf as from_hf
    from annot.converters.huggingface.objects import to_hf as to_hf
    from annot.converters.reading.api import read as read
    from annot.converters.registry import formats as formats
    from annot.converters.writing.api import Report as Report
    from annot.converters.writing.api import write as write
    from annot.differences.annotators import agreement as agreement
    from annot.differences.api import diff as diff
    from annot.errors import AmbiguityError as AmbiguityError
    from annot.errors import AnnotError as AnnotError
    from annot.errors import DataError as DataError
    from annot.errors import LossError as LossError
    from annot.errors import OutputError as OutputError
    from annot.errors import SchemaError as SchemaError
    from annot.errors import SetupError as SetupError
    from annot.errors import UsageError as UsageError
    from annot.evaluation.api import evaluate as evaluate
    from annot.evaluation.comparison import compare as compare
    from annot.evaluation.result import Evaluation as Evaluation
    from annot.findings import Finding as Finding
    from annot.prepare.filtering import filter as filter
    from annot.prepare.merging import merge as merge
    from annot.prepare.remapping import remap as remap
    from annot.prepare.splitting import split as split
    from annot.prepare.tiling import tile as tile
    from annot.render.dataset_report import dataset_report as dataset_report
    from annot.render.evaluation_report import report as report
    from annot.render.grids import grid as grid
    from annot.runs import Run as Run
    from annot.schema.box_formats import BoxFormat as BoxFormat
    from annot.schema.box_formats import convert_boxes as convert_boxes
    from annot.schema.dataset import Dataset as Dataset
    from annot.schema.rows import Annotation as Annotation
    from annot.schema.rows import Box as Box
    from annot.schema.rows import Category as Category
    from annot.schema.rows import Rle as Rle
    from annot.schema.rows import Rotation as Rotation
    from annot.schema.rows import Sample as Sample
    from annot.sharing.publishing import publish as publish
    from annot.sharing.serving import serve as serve
    from annot.summary import summarize as summarize
    from annot.trainers.prediction.api import predict as predict
    from annot.trainers.training.api import train as train
    from annot.trainers.training.cross_validation import cross_validate as cross_validate
    from annot.trainers.training.preview import augmented as augmented
    from annot.trainers.training.range_test import find_learning_rate as find_learning_rate
    from annot.viewer.api import view as view
    from annot.viewer.pulling import pull as pull

_HOMES = {
    "analysis.annotators": "agreement",
    "analysis.api": "evaluate",
    "analysis.auditing": "Audit audit",
    "analysis.comparison": "compare",
    "analysis.differences": "diff",
    "analysis.evaluation": "Evaluation",
    "analysis.runs": "Run",
    "analysis.summary": "summarize",
    "checks.checking": "check",
    "checks.fixing": "fix",
    "converters.converting": "convert",
    "converters.huggingface.objects": "from_hf to_hf",
    "converters.reading": "read",
    "converters.registry": "formats",
    "converters.writing": "Report write",
    "prepare.filtering": "filter",
    "prepare.merging": "merge",
    "prepare.remapping": "remap",
    "prepare.splitting": "split",
    "prepare.tiling": "tile",
    "render.dataset_report": "dataset_report",
    "render.evaluation_report": "report",
    "render.grids": "grid",
    "schema.box_formats": "BoxFormat convert_boxes",
    "schema.dataset": "Dataset",
    "schema.errors": "AmbiguityError AnnotError DataError LossError OutputError SchemaError "
    "SetupError UsageError",
    "schema.findings": "Finding",
    "schema.rows": "Annotation Box Category Rle Rotation Sample",
    "sharing.publishing": "publish",
    "sharing.serving": "serve",
    "trainers.folds": "cross_validate",
    "trainers.prediction": "predict",
    "trainers.preview": "augmented",
    "trainers.range_test": "find_learning_rate",
    "trainers.training": "train",
    "viewer.api": "view",
    "viewer.pulling": "pull",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
_EXTRAS = {"trainers": "train", "viewer": "view", "serve": "serve", "publish": "hf"}


def __dir__() -> list[str]:
    return sorted(_MODULES)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("annot-toolkit")
        if name not in _MODULES:
            raise AttributeError(f"module 'annot' has no attribute {name!r}")
        if extra := _EXTRAS.get(name) or _EXTRAS.get(_MODULES[name].partition(".")[0]):
            importlib.import_module("annot.errors").require_extra(extra)
        globals()[name] = getattr(importlib.import_module(f"annot.{_MODULES[name]}"), name)
        return globals()[name]
else:
    __version__: str
