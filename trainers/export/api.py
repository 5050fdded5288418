"""Writing a model as ONNX, once that has been seen to give the same results."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import inputs_of, read_images
from annot.errors import DataError, UsageError
from annot.files.marker import Marker
from annot.files.scratch import scratch_path
from annot.output.destination import reserve_output
from annot.output.staging import staged_folder
from annot.runs import is_run, load_run_data, open_run
from annot.schema.dataset import Dataset
from annot.trainers.export import onnx_file
from annot.trainers.export.checking import Measurement, Trial, measure
from annot.trainers.export.graph import ExportError, build_graph
from annot.trainers.export.quantizing import quantize
from annot.trainers.models import loading
from annot.trainers.models.base import Detector
from annot.trainers.prediction.model import ModelName
from annot.trainers.prediction.onnx_backend import OnnxBackend, onnx_runtime
from annot.trainers.prediction.torch_backend import TorchBackend
from annot.trainers.settings import PredictSettings

_MAX_CHECKED_IMAGES = 200
# How far the export may be from the model in torch.
_MAX_AP_CHANGE, _MIN_SAME_BOXES = 0.005, 0.9
# int8 is kept if it is this many times as fast, and loses no more than this AP.
_MIN_INT8_SPEEDUP, _MAX_INT8_AP_LOSS = 1.1, 0.02


@dataclass(frozen=True)
class Export:
    """`weights` is fp32 or int8, and `int8_refused` says why it is not int8 if that was asked for.

    The measurements are on `images` images. `run_AP` is what the run recorded for the same ones.
    """

    file: Path
    weights: str
    images: int
    run_AP: float | None
    torch: Measurement
    onnx: Measurement
    int8: Measurement | None = None
    int8_refused: str | None = None

    def __fspath__(self) -> str:
        """An export can be given wherever the path of its folder can."""
        return str(self.file.parent)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"file": str(self.file)}


def export(
    model: ModelName,
    out: str | os.PathLike[str],
    *,
    int8: bool = False,
    data: Data | None = None,
    image_size: int | None = None,
    force: bool = False,
    reading: ReadOptions = ReadOptions(),
) -> Export:
    """Write `out/model.onnx`, which takes an RGB image and gives its boxes, scores and classes.

    It is checked against the model in torch on the run's val images, or on `data`. If they
    disagree, nothing is written. With `int8`, the weights are of 8 bits if that pays.
    """
    name, out = os.fspath(model), Path(out)
    if onnx_file.exported_file(name):
        raise UsageError(f"{name} is an export already. Give the run that it was made from.")
    PredictSettings(image_size=image_size)  # checks it
    onnx_runtime()  # before another library can import it
    every = _run_images(name, reading) if data is None else read_images(data, reading)
    images = _sample_with_files(every)
    with reserve_output(out, force, [name, *inputs_of(every)]):
        detector = loading.load(name)
        if not detector.exportable:
            raise UsageError(f"{detector.info.family} has no export. Train another --model.")
        _fix_input_size(detector, images, image_size)
        graph = build_graph(detector)
        original = measure(TorchBackend(detector, PredictSettings()), images)
        exact = _try_out(graph, detector, "fp32", images, original)
        _require_agreement(original.measurement, exact)
        small, refusal = None, None
        if int8:
            quantized = quantize(graph)
            small = _try_out(quantized, detector, "int8", images, original)
            if not (refusal := _int8_refusal(exact, small)):
                graph = quantized
        with staged_folder(out, Marker("export")) as root:
            onnx.save(graph, root / onnx_file.MODEL_FILE)
    is_runs_val = data is None and image_size is None and len(images) == len(every)
    return Export(
        file=out / onnx_file.MODEL_FILE,
        weights="int8" if int8 and not refusal else "fp32",
        images=len(original.found),
        run_AP=open_run(name).split_metrics["val"]["AP"] if is_runs_val else None,
        torch=original.measurement,
        onnx=exact,
        int8=small,
        int8_refused=refusal,
    )


def _run_images(name: str, reading: ReadOptions) -> Dataset:
    if not is_run(name):
        raise UsageError(
            f"{name} is not a run, so give --data: some images to check the export on."
        )
    run = open_run(name)
    run.require_finished()
    return load_run_data(run, reading.image_dir).used_part().select_split("val")


def _sample_with_files(images: Dataset) -> Dataset:
    rows = np.flatnonzero(images.has_pixels)
    if not len(rows):
        raise DataError(
            "None of the images to check the export on was found. --image-dir says where they "
            "are, and --data gives others."
        )
    rows = np.random.default_rng(0).permutation(rows)[:_MAX_CHECKED_IMAGES]
    return images.select_images(np.sort(rows))


def _fix_input_size(detector: Detector, images: Dataset, longer_side: int | None) -> None:
    """A published checkpoint has no one size, and gets that for the typical image."""
    width, height = detector.info.size_wh or np.median(images.sizes_wh, axis=0).astype(int).tolist()
    detector.info.size_wh = detector.input_size((width, height), longer_side)


def _try_out(
    graph: onnx.ModelProto, detector: Detector, weights: str, images: Dataset, original: Trial
) -> Measurement:
    """Give the graph its metadata, and run it from a file as a user would."""
    preprocessing = detector.preprocessing()
    metadata = onnx_file.metadata_of(
        onnx_file.Stored(detector.info, detector.default_nms, weights),
        keeps_shape=detector.keeps_shape,
        mean=list(preprocessing.mean),
        std=list(preprocessing.std),
    )
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, file := scratch_path(".onnx"))
    try:
        return measure(
            OnnxBackend(file, PredictSettings(device="cpu")), images, original
        ).measurement
    finally:
        file.unlink()


def _require_agreement(original: Measurement, exported: Measurement) -> None:
    before, after = original.AP or 0, exported.AP or 0
    if abs(after - before) > _MAX_AP_CHANGE:
        difference = f"its AP is {after:.3f}, and {before:.3f} in torch"
    elif exported.same_boxes < _MIN_SAME_BOXES:
        difference = f"only {exported.same_boxes:.0%} of the best boxes are the same as in torch"
    else:
        return
    raise ExportError(f"Nothing was written, as the export disagrees with the model: {difference}.")


def _int8_refusal(exact: Measurement, small: Measurement) -> str | None:
    if exact.AP is None or small.AP is None:
        return "its cost in AP cannot be measured without labels"
    if exact.AP - small.AP > _MAX_INT8_AP_LOSS:
        return f"it loses {exact.AP - small.AP:.3f} AP, and the limit is {_MAX_INT8_AP_LOSS}"
    if exact.milliseconds < _MIN_INT8_SPEEDUP * small.milliseconds:
        return "it is hardly faster on this machine"
    return None
