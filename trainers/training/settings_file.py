"""Training settings from YAML or JSON, such as a run's own `settings.yaml`."""

import os
from dataclasses import fields
from typing import Any

import msgspec

from annot.converters.parsing.values import RecordError
from annot.converters.parsing.yaml_files import load_yaml
from annot.errors import UsageError
from annot.findings import place
from annot.settings import check_keywords
from annot.trainers.settings import TrainSettings


def settings_file(path: str | os.PathLike[str] | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        given = {str(key).replace("-", "_"): value for key, value in load_yaml(str(path)).items()}
        check_keywords(given, [field.name for field in fields(TrainSettings)])
        typed = msgspec.convert(given, TrainSettings, strict=False)
    except RecordError as error:
        raise UsageError(f"{place(str(path), error.line)}: {error.message}") from None
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}") from None
    return {key: getattr(typed, key) for key in given}
