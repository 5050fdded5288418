"""The README of a published model, dataset or Space. No card names a path on this machine."""

import os
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

import yaml

from annot.converters.huggingface.writer import hub_split
from annot.runs import Run, headline_metrics
from annot.schema.dataset import Dataset
from annot.summary import summarize
from annot.trainers.models.info import ModelInfo
from annot.trainers.models.registry import CHECKPOINT_FAMILY


def _escape(value: object) -> str:
    """Markdown shows an entity as its character, and never as markup."""
    return re.sub(r"[^\w .,-]|_", lambda match: f"&#{ord(match[0])};", str(value))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _card(metadata: dict[str, Any], *paragraphs: str) -> bytes:
    front_matter = yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)
    return (f"---\n{front_matter}---\n\n" + "\n\n".join(paragraphs) + "\n").encode()


def model_card(run: Run, repo: str, info: ModelInfo) -> bytes:
    metadata: dict[str, Any] = {"pipeline_tag": "object-detection", "tags": ["annot"]}
    if info.family == CHECKPOINT_FAMILY:
        metadata["library_name"] = "transformers"
        example = (
            "from transformers import pipeline\n\n"
            f'detect = pipeline("object-detection", model="{repo}")\n'
            f'detect("photo.jpg", threshold={run.threshold:.2f})'
        )
    else:
        example = f'import annot\n\nannot.predict("{repo}", "photo.jpg")'
    if _is_hub_name(run.model):
        metadata["base_model"] = run.model
    names = headline_metrics(run.metrics, ["AP", "AP50", "AP75", "AR100"])
    rows = [
        [split, *(f"{metrics[name]:.3f}" for name in names)]
        for split, metrics in run.split_metrics.items()
    ]
    width, height = run.image_size_wh
    return _card(
        metadata,
        f"# {_escape(repo)}",
        f"An object detector, fine-tuned with annot for {run.epochs:.0f} epochs at "
        f"{width} x {height} pixels.",
        f"Classes: {', '.join(map(_escape, info.classes))}",
        _table(["split", *names], rows),
        f"```python\n{example}\n```",
    )


def _is_hub_name(model: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", model)) and not os.path.exists(model)


def dataset_card(dataset: Dataset, repo: str) -> bytes:
    summary = summarize(dataset)
    splits = dict(zip(map(hub_split, dataset.splits), summary["splits"].values()))
    files = [{"split": split, "path": f"data/{split}-*"} for split in splits]
    split_rows = [[split, counts["images"], counts["boxes"]] for split, counts in splits.items()]
    class_rows = [[each["name"], each["boxes"]] for each in summary["classes"]]
    return _card(
        {
            "task_categories": ["object-detection"],
            "tags": ["annot"],
            "configs": [{"config_name": "default", "data_files": files}],
        },
        f"# {_escape(repo)}",
        "`objects.bbox` is x, y, width and height in pixels, from the top-left corner.",
        _table(["split", "images", "boxes"], split_rows),
        _table(["class", "boxes"], class_rows),
    )


def space_card(repo: str) -> bytes:
    metadata = {
        "title": repo.rpartition("/")[2],
        "sdk": "gradio",
        "sdk_version": version("gradio"),
        "python_version": "3.14",
        "app_file": "app.py",
    }
    return _card(metadata, "A detector fine-tuned with annot.")
