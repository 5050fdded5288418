"""The README of a published model, dataset or Space. No card names a path on this machine."""

import os
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

import yaml

from annot.converters.huggingface.writer import hub_split
from annot.runs import Run
from annot.schema.dataset import Dataset
from annot.summary import summarize

_METRICS = ("accuracy", "IoU", "AP", "AP50", "AP75", "AR100")


def _text(value: object) -> str:
    """Markdown shows an entity as its character, and never as markup."""
    return re.sub(r"[^\w .,-]|_", lambda found: f"&#{ord(found[0])};", str(value))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _card(metadata: dict[str, Any], *paragraphs: str) -> bytes:
    head = yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)
    return (f"---\n{head}---\n\n" + "\n\n".join(paragraphs) + "\n").encode()


def model_card(run: Run, repo: str, classes: Sequence[str], by_transformers: bool) -> bytes:
    metadata: dict[str, Any] = {"pipeline_tag": "object-detection", "tags": ["annot"]}
    if by_transformers:
        metadata["library_name"] = "transformers"
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", run.model) and not os.path.exists(run.model):
        metadata["base_model"] = run.model
    names = [name for name in _METRICS if name in run.metrics]
    scores = (
        [split, *(f"{each[name]:.3f}" for name in names)]
        for split, each in run.split_metrics.items()
    )
    usage = (
        f'from transformers import pipeline\n\ndetect = pipeline("object-detection", model="{repo}")\n'
        f'detect("photo.jpg", threshold={run.threshold:.2f})'
        if by_transformers
        else "import annot\nfrom huggingface_hub import snapshot_download\n\n"
        f'annot.predict(snapshot_download("{repo}"), "photo.jpg")'
    )
    return _card(
        metadata,
        f"# {_text(repo)}",
        "An object detector, fine-tuned with annot for {:.0f} epochs at {} x {} pixels.".format(
            run.epochs, *run.image_size_wh
        ),
        f"Classes: {', '.join(map(_text, classes))}",
        _table(["split", *names], scores),
        f"```python\n{usage}\n```",
    )


def dataset_card(dataset: Dataset, repo: str) -> bytes:
    summary, splits = summarize(dataset), list(map(hub_split, dataset.splits))
    files = [{"split": split, "path": f"data/{split}-*"} for split in splits]
    return _card(
        {
            "task_categories": ["object-detection"],
            "tags": ["annot"],
            "configs": [{"config_name": "default", "data_files": files}],
        },
        f"# {_text(repo)}",
        "`objects.bbox` is x, y, width and height in pixels, from the top-left corner.",
        _table(
            ["split", "images", "boxes"],
            ([n, s["images"], s["boxes"]] for n, s in zip(splits, summary["splits"].values())),
        ),
        _table(["class", "boxes"], ([each["name"], each["boxes"]] for each in summary["classes"])),
    )


def space_card(repo: str) -> bytes:
    metadata = {"title": repo.rpartition("/")[2], "sdk": "gradio", "sdk_version": version("gradio")}
    return _card(
        metadata | {"python_version": "3.11", "app_file": "app.py"},
        "A detector fine-tuned with annot.",
    )
