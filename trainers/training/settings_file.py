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

# In a file, a model is only ever text.
_TYPES = {field.name: field.type for field in fields(TrainSettings)} | {"model": str | None}


def with_settings_file(
    settings: TrainSettings, path: str | os.PathLike[str] | None
) -> TrainSettings:
    """The settings that were given by name overrule those of the file."""
    if path is None:
        return settings
    return TrainSettings(**{**read_settings_file(path), **settings.given})


def read_settings_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        given = {str(key).replace("-", "_"): value for key, value in load_yaml(str(path)).items()}
    except RecordError as error:
        raise UsageError(f"{place(str(path), error.line)}: {error.message}") from None
    check_keywords(given, _TYPES)
    schema = msgspec.defstruct("SettingsFile", [(name, _TYPES[name]) for name in given])
    try:
        values = msgspec.structs.asdict(msgspec.convert(given, schema, strict=False))
        TrainSettings(**values)  # so that the message for a value out of range names the file
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None
    return values
