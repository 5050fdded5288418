"""Convert, inspect, train on and review object-detection datasets.

The imports below are the list of public names. None of them runs at once: each is carried out when
its name is first used, so that `import annot` loads nothing heavy.
"""

import ast
import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from annot.auditing.api import audit as audit
    from annot.auditing.result import Audit as Audit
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
    from annot.evaluation.api import compare as compare
    from annot.evaluation.api import evaluate as evaluate
    from annot.evaluation.result import Evaluation as Evaluation
    from annot.feature_cache import cache as cache
    from annot.findings import Finding as Finding
    from annot.interop.dataframes import from_pandas as from_pandas
    from annot.interop.predictions import from_predictions as from_predictions
    from annot.interop.torch_dataset import to_torch as to_torch
    from annot.labelling.picking import pick as pick
    from annot.labelling.result import Picks as Picks
    from annot.labelling.rounds import Round as Round
    from annot.labelling.rounds import round as round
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
    from annot.trainers.embeddings.classifying import typicality as typicality
    from annot.trainers.export.api import export as export
    from annot.trainers.prediction.api import predict as predict
    from annot.trainers.prediction.api import predict_to_folder as predict_to_folder
    from annot.trainers.prediction.detections import Detections as Detections
    from annot.trainers.prediction.model import Model as Model
    from annot.trainers.prediction.model import load as load
    from annot.trainers.segmenting.api import segment as segment
    from annot.trainers.training.api import train as train
    from annot.trainers.training.cross_validation import cross_validate as cross_validate
    from annot.trainers.training.preview import augmented as augmented
    from annot.trainers.training.range_test import find_learning_rate as find_learning_rate
    from annot.video.sampling import frames as frames
    from annot.viewer.api import Viewer as Viewer
    from annot.viewer.api import view as view
    from annot.viewer.pulling import pull as pull


def _public_modules() -> dict[str, str]:
    with open(__file__, encoding="utf-8") as source:
        imports = next(node for node in ast.parse(source.read()).body if isinstance(node, ast.If))
    return {
        name.name: str(node.module)
        for node in imports.body
        if isinstance(node, ast.ImportFrom)
        for name in node.names
    }


_MODULES = _public_modules()
# By the start of a module's name. Prediction needs what its model does, and asks for that itself.
_EXTRAS = {
    "annot.trainers.training": "train",
    "annot.trainers.segmenting": "train",
    "annot.trainers.embeddings": "train",
    "annot.trainers.export": "train,onnx",
    "annot.labelling": "train",
    "annot.video": "video",
    "annot.viewer": "view",
    "annot.sharing.serving": "serve",
    "annot.sharing.publishing": "hf",
    "annot.interop.torch_dataset": "torch",
}

# Where git writes links as plain files, a checkout has the two packages beside this one.
if os.path.isfile(os.path.join(__path__[0], "converters")):
    __path__.append(os.path.dirname(__path__[0]))


def __dir__() -> list[str]:
    return sorted(_MODULES)


def __getattr__(name: str) -> object:
    from annot.errors import require_extra
    from annot.keywords import with_keywords

    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("annot-toolkit")
    if name not in _MODULES:
        raise AttributeError(f"module 'annot' has no attribute {name!r}")
    for package, extra in _EXTRAS.items():
        if _MODULES[name].startswith(package):
            require_extra(extra)
    found = getattr(importlib.import_module(_MODULES[name]), name)
    globals()[name] = found if isinstance(found, type) else with_keywords(found)
    return globals()[name]
