"""Publishing a model, a dataset or a demo to the Hugging Face Hub."""

import importlib
import json
import re
from dataclasses import dataclass
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi

from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import ensure_dataset
from annot.converters.writing.api import write_dataset
from annot.errors import OutputError, UsageError, require_extra
from annot.files.scratch import scratch_path
from annot.files.tree import walk
from annot.logs import findings_not_logged
from annot.runs import MODEL_DIR, Run, is_run, open_run
from annot.sharing import cards
from annot.trainers.models.info import ModelInfo

Files = dict[str, str | bytes]
"""By name in the repository: the path of a file here, or the content itself."""

_SHARD = re.compile(r"data/.+-of-\d+\.parquet")
_APP = b'from annot.sharing.serving import build_page\n\nbuild_page("model").launch()\n'


@dataclass(frozen=True)
class Publication:
    url: str
    kind: str
    private: bool
    files: list[str]


def publish(
    source: Data | Run,
    repo: str,
    *,
    space: bool = False,
    public: bool = False,
    force: bool = False,
    reading: ReadOptions = ReadOptions(),
) -> Publication:
    """Publish a run's model (or with `space`, its demo) or a dataset as `owner/name`.

    The repository is private unless `public` is set. One that exists is written to only with
    `force`. A run's data is never uploaded with it.
    """
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", repo):
        raise UsageError(f"A repository is named owner/name; got {repo!r}.")
    source = source.path if isinstance(source, Run) else source
    if isinstance(source, str | Path) and is_run(source):
        run = open_run(source)
        run.require_finished()
        if space:
            kind, files = "space", _space_files(run, repo)
        else:
            kind, files = "model", _model_files(run, repo)
    elif space:
        raise UsageError("--space publishes the demo of a run, and this is not a run.")
    else:
        kind, files = "dataset", _dataset_files(source, repo, reading)
    try:
        return _upload(repo, kind, files, public, force)
    except OutputError:
        raise
    except Exception as error:  # the Hub's client raises from several unrelated families
        reason = str(error).strip().partition("\n")[0]
        raise OutputError(
            f"The Hub did not take {repo}: {reason} (`hf auth login` signs in.)"
        ) from error


def _folder_files(folder: Path, prefix: str = "") -> Files:
    return {prefix + file: str(folder / file) for file in sorted(walk(str(folder)))}


def _model_files(run: Run, repo: str) -> Files:
    folder = run.path / MODEL_DIR
    card = cards.model_card(run, repo, ModelInfo.read(folder))
    metrics = json.dumps(run.split_metrics, indent=1).encode()
    return _folder_files(folder) | {"README.md": card, "metrics.json": metrics}


def _dataset_files(data: Data, repo: str, options: ReadOptions) -> Files:
    folder = write_dataset(ensure_dataset(data, options), scratch_path(), "hf", WriteOptions()).path
    with findings_not_logged():
        card = cards.dataset_card(ensure_dataset(folder, ReadOptions()), repo)
    return _folder_files(folder) | {"README.md": card}


def _space_files(run: Run, repo: str) -> Files:
    """annot is not on PyPI, so its source travels with the Space."""
    require_extra("serve")
    return {
        **_folder_files(run.path / MODEL_DIR, "model/"),
        **_source_files(),
        "app.py": _APP,
        "requirements.txt": _space_requirements(),
        "README.md": cards.space_card(repo),
    }


def _source_files() -> Files:
    files: Files = {}
    for package in ("annot", "annot.converters", "annot.trainers"):
        folder = Path(str(importlib.import_module(package).__file__)).parent
        files |= _folder_files(folder, package.replace(".", "/") + "/")
    return {name: file for name, file in files.items() if name.endswith(".py")}


def _space_requirements() -> bytes:
    """Those of the core and of the `train` extra."""
    lines = []
    for line in requires("annot-toolkit") or ():
        requirement, _, marker = line.partition(";")
        if not marker or re.search(r"""['"]train['"]""", marker):
            lines.append(f"{requirement}\n")
    return "".join(lines).encode()


def _upload(repo: str, kind: str, files: Files, public: bool, force: bool) -> Publication:
    api = HfApi()
    if "/" not in repo:
        repo = f"{api.whoami()['name']}/{repo}"
    operations: list[CommitOperation] = [
        CommitOperationAdd(name, content) for name, content in files.items()
    ]
    if api.repo_exists(repo, repo_type=kind):
        existing = api.repo_info(repo, repo_type=kind)
        private = bool(existing.private)
        if not private and not public:
            raise OutputError(
                f"{repo} exists and is public. Pass --public and --force to publish there."
            )
        if not force:
            raise OutputError(f"{repo} exists. Pass --force to publish into it.")
        if kind == "dataset":
            operations += map(CommitOperationDelete, _stale_shards(existing, files))
    else:
        private = not public
        space_sdk = "gradio" if kind == "space" else None
        api.create_repo(repo, repo_type=kind, private=private, space_sdk=space_sdk)
    api.create_commit(repo, operations, commit_message="Publish with annot", repo_type=kind)
    prefix = "" if kind == "model" else f"{kind}s/"
    return Publication(f"{api.endpoint}/{prefix}{repo}", kind, private, sorted(files))


def _stale_shards(existing: Any, files: Files) -> list[str]:
    """A shard left from the last upload would be loaded along with the new ones."""
    names = [each.rfilename for each in existing.siblings or ()]
    return [name for name in names if _SHARD.fullmatch(name) and name not in files]
