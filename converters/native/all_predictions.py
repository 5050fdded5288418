"""The predictions below a threshold. An output hides them from its consumers, and AP needs them."""

from pathlib import Path

from annot.converters.joining.names import match_images
from annot.converters.native.format import ANNOT
from annot.converters.options import WriteOptions
from annot.converters.reading.api import read
from annot.converters.writing.job import Job
from annot.files.checksums import file_checksum
from annot.files.marker import read_checksums
from annot.files.names import stem_and_suffix
from annot.logs import findings_not_logged
from annot.schema.dataset import Dataset

FOLDER = ".all-predictions"


def with_low_scores(shown: Dataset) -> Dataset:
    """All that the model gave for these images, unless `shown` has been edited since `predict`."""
    if not shown.all_predictions:
        return shown
    full = _for_images_of(shown, shown.all_predictions)
    if full is None or full.class_names != shown.class_names:
        return shown
    return full if _above_threshold(full).annotations.equals(shown.annotations) else shown


def with_stored_low_scores(shown: Dataset, source: Path) -> Dataset:
    """The same for predictions that were read from `source`, an output of `predict` or a part of one."""
    folders = (source, *source.absolute().parents[:2])  # as deep as annotations/instances_val.json
    output = next((folder for folder in folders if (folder / FOLDER).is_dir()), None)
    if output is None or not _labels_unchanged(output):
        return shown
    with findings_not_logged():
        stored = read(output / FOLDER, ANNOT.name).with_findings(())
    full = stored if output == source else _for_images_of(shown, stored)
    if full and len(_above_threshold(full).annotations) == len(shown.annotations):
        return full
    return shown


def _for_images_of(shown: Dataset, full: Dataset) -> Dataset | None:
    rows = match_images(shown, full)
    if (rows < 0).any():
        return None
    return full.select_images(rows).with_images(split=shown.images["split"]).with_findings(())


def _above_threshold(full: Dataset) -> Dataset:
    return full.select_annotations(full.scores >= full.manifest.last("predict")["threshold"])


def _labels_unchanged(output: Path) -> bool:
    written = read_checksums(output) or {}
    labels = [file for file in written if not stem_and_suffix(file)[1]]
    return bool(labels) and all(file_checksum(output / file) == written[file] for file in labels)


def write_low_scores(dataset: Dataset, root: Path) -> None:
    if (full := with_low_scores(dataset)) is not dataset:
        job = Job(full.with_images(file=None), ANNOT, WriteOptions(images="none"), root / FOLDER)
        job.root = root / FOLDER
        assert ANNOT.write is not None
        ANNOT.write(job)
