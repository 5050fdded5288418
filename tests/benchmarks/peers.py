"""The peers, in an environment of their own, and the program with which each converts."""

import subprocess
import sys
from pathlib import Path

from tests.benchmarks.inputs import COCO_FILE
from tests.benchmarks.processes import python

PACKAGES = "cleanvision globox hotcoco labelformat opencv-python-headless supervision typer"
IN_PYTHON = ("labelformat", "globox", "supervision")

_NAMES = "open('voc/classes.txt').read().split()"
# For each peer: its imports, then how it reads and how it writes each format.
_PROGRAMS = {
    "labelformat": (
        "from labelformat.formats import *",
        {
            "voc": f"PascalVOCObjectDetectionInput(Path('voc/Annotations'), ','.join({_NAMES}))",
            "coco": f"COCOObjectDetectionInput(Path('{COCO_FILE}'))",
            "yolo": "YOLOv8ObjectDetectionInput(Path('yolo/data.yaml'), 'train')",
        },
        {
            "coco": "COCOObjectDetectionOutput(Path('out/a.json')).save(data)",
            "voc": "PascalVOCObjectDetectionOutput(Path('out')).save(data)",
            "yolo": "YOLOv8ObjectDetectionOutput(Path('out/data.yaml'), 'train').save(data)",
        },
    ),
    "globox": (
        "from globox import AnnotationSet",
        {
            "voc": "AnnotationSet.from_pascal_voc('voc/Annotations')",
            "coco": f"AnnotationSet.from_coco('{COCO_FILE}')",
            "yolo": "AnnotationSet.from_yolo_v5('yolo/labels/train', image_folder='yolo/images/train')",
        },
        {
            "coco": "data.save_coco('out/a.json', auto_ids=True)",
            "voc": "data.save_pascal_voc('out')",
            "yolo": "data.save_yolo_v5('out', label_to_id={f'class{i}': i for i in range(80)})",
        },
    ),
    # It cannot work without the images.
    "supervision": (
        "from supervision import DetectionDataset as D",
        {
            "voc": "D.from_pascal_voc('yolo/images/train', 'voc/Annotations')",
            "coco": f"D.from_coco('yolo/images/train', '{COCO_FILE}')",
            "yolo": "D.from_yolo('yolo/images/train', 'yolo/labels/train', 'yolo/data.yaml')",
        },
        {
            "coco": "data.as_coco(annotations_path='out/a.json')",
            "voc": "data.as_pascal_voc(annotations_directory_path='out')",
            "yolo": "data.as_yolo(annotations_directory_path='out')",
        },
    ),
    "hotcoco": (
        "from hotcoco import COCO",
        {
            "voc": "COCO.from_voc('voc')",
            "coco": f"COCO('{COCO_FILE}')",
            "yolo": "COCO.from_yolo('flat', 'yolo/images/train')",
        },
        {
            "coco": "data.save('out/a.json')",
            "voc": "data.to_voc('out')",
            "yolo": "data.to_yolo('out')",
        },
    ),
}


def install(folder):
    """The interpreter of the peers' environment, which is made on first use."""
    interpreter = Path(folder, "bin", "python").absolute()
    if not Path(folder, "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "-q", *PACKAGES.split()], check=True)
        Path(folder, "installed").touch()
    return interpreter


def converting(interpreter, peer, source, target):
    imports, readers, writers = _PROGRAMS[peer]
    lines = ["from pathlib import Path", imports, "Path('out').mkdir()"]
    return python("\n".join([*lines, f"data = {readers[source]}", writers[target]]), interpreter)
