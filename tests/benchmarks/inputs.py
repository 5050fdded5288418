"""Generated datasets, written without annot so that they owe nothing to its writers."""

import json
import os
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

WIDTH, HEIGHT = 640, 480
CLASSES = [f"class{index}" for index in range(80)]
KINDS = ("plain", "polygons", "dense", "nested")
COCO_FILE = "coco/annotations/instances_train.json"
_LINKS = 20_000  # ext4 allows 65,000 to a file


def put(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


def _voc_polygon(ring):
    tags = (f"{'xy'[at % 2]}{at // 2 + 1}" for at in range(len(ring)))
    return f"<polygon>{''.join(f'<{tag}>{n}</{tag}>' for tag, n in zip(tags, ring))}</polygon>\n"


class Labels:
    """COCO's 7.3 boxes an image, or 150 if dense. Nested images have long names in many folders."""

    def __init__(self, images, kind="plain"):
        self.images, self.kind = images, kind
        self.folder = Path(f"{kind}-{images}").absolute()
        rng = np.random.default_rng([images, KINDS.index(kind)])
        count = round(images * (150 if kind == "dense" else 7.3))
        self.owners = np.sort(rng.integers(images, size=count))
        self.classes = rng.integers(len(CLASSES), size=count)
        self.xywh = rng.integers([1, 1, 8, 8], [460, 300, 170, 170], (count, 4))

    @property
    def checksum(self):
        return len(self.xywh), float(self.xywh[:, 2:].sum())

    @cached_property
    def stems(self):
        if self.kind != "nested":
            return [f"{row:012d}" for row in range(self.images)]
        return [
            f"site {row % 7}/2026-{row % 12 + 1:02d}/kamera_{row % 5}/"
            f"Überwachung_Nordtor_{'sehr_' * 20}lang_{row:08d}"
            for row in range(self.images)
        ]

    def _objects(self):
        """For each image, the class, box and ring of each object."""
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        unit = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
        bounds = np.searchsorted(self.owners, np.arange(self.images + 1))
        for start, stop in pairwise(bounds):
            boxes = self.xywh[start:stop]
            rings = [None] * len(boxes)
            if self.kind == "polygons":
                points = boxes[:, None, :2] + boxes[:, None, 2:] * unit
                rings = points.round(2).reshape(len(boxes), 48).tolist()
            yield list(zip(self.classes[start:stop].tolist(), boxes.tolist(), rings))

    def prepare(self, *parts):
        """Write these parts unless they are there, and go into the dataset's folder."""
        self.folder.mkdir(exist_ok=True)
        os.chdir(self.folder)
        for part in parts:
            if not Path(f".{part}-written").exists():
                getattr(self, f"_write_{part}")()
                Path(f".{part}-written").touch()
        return self

    def _write_voc(self):
        put("voc/classes.txt", "\n".join(CLASSES))
        for stem, objects in zip(self.stems, self._objects()):
            body = "".join(
                f"\t<object>\n\t\t<name>{CLASSES[index]}</name>\n\t\t<pose>Unspecified</pose>\n"
                f"\t\t<truncated>{int(x < 20)}</truncated>\n\t\t<difficult>{int(w < 12)}</difficult>\n"
                f"\t\t<bndbox>\n\t\t\t<xmin>{x}</xmin>\n\t\t\t<ymin>{y}</ymin>\n"
                f"\t\t\t<xmax>{x + w}</xmax>\n\t\t\t<ymax>{y + h}</ymax>\n\t\t</bndbox>\n"
                f"{_voc_polygon(ring) if ring else ''}\t</object>\n"
                for index, (x, y, w, h), ring in objects
            )
            put(
                f"voc/Annotations/{stem}.xml",
                f"<annotation>\n\t<folder>JPEGImages</folder>\n"
                f"\t<filename>{stem.rpartition('/')[2]}.jpg</filename>\n"
                f"\t<source>\n\t\t<database>Unknown</database>\n\t</source>\n"
                f"\t<size>\n\t\t<width>{WIDTH}</width>\n\t\t<height>{HEIGHT}</height>\n"
                f"\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n{body}</annotation>\n",
            )

    def _write_coco(self):
        images = [
            {"id": row + 1, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT}
            for row, stem in enumerate(self.stems)
        ]
        annotations = (
            {"image_id": row + 1, "category_id": index + 1, "bbox": box, "area": box[2] * box[3]}
            | {"iscrowd": 0, "segmentation": [ring] if ring else []}
            for row, objects in enumerate(self._objects())
            for index, box, ring in objects
        )
        listed = ", ".join(
            json.dumps({"id": key, **each}) for key, each in enumerate(annotations, 1)
        )
        categories = [{"id": key, "name": name} for key, name in enumerate(CLASSES, 1)]
        header = json.dumps({"info": {}, "images": images, "categories": categories})
        put(COCO_FILE, f'{header[:-1]}, "annotations": [{listed}]}}')

    def _write_yolo(self):
        """With images, from which every tool must take the sizes."""
        names = "".join(f"  {index}: {name}\n" for index, name in enumerate(CLASSES))
        put("yolo/data.yaml", f"path: .\ntrain: images/train\nnc: {len(CLASSES)}\nnames:\n{names}")
        noise = Image.effect_noise((WIDTH, HEIGHT), 60).filter(ImageFilter.BLUR).convert("RGB")
        for row, (stem, objects) in enumerate(zip(self.stems, self._objects())):
            lines = []
            for index, (x, y, w, h), ring in objects:
                numbers = ring or (x + w / 2, y + h / 2, w, h)
                texts = (f"{n / (WIDTH, HEIGHT)[at % 2]:.6f}" for at, n in enumerate(numbers))
                lines.append(f"{index} {' '.join(texts)}\n")
            put(f"yolo/labels/train/{stem}.txt", "".join(lines))
            if not row % _LINKS:
                noise.save(picture := f".picture-{row}.jpg")
            os.makedirs(os.path.dirname(image := f"yolo/images/train/{stem}.jpg"), exist_ok=True)
            os.link(picture, image)

    def _write_flat(self):
        """The YOLO labels in the one folder that hotcoco reads."""
        put("flat/data.yaml", f"nc: {len(CLASSES)}\nnames: [{', '.join(CLASSES)}]\n")
        for stem in self.stems:
            os.link(f"yolo/labels/train/{stem}.txt", f"flat/{stem}.txt")

    def _write_results(self, per_image=100):
        """Most true boxes are found several times, loosely and now and then as another class."""
        rng, count = np.random.default_rng(self.images), per_image * self.images
        rows = np.sort(rng.integers(len(self.xywh), size=count))
        scores = rng.beta(1, 4, count)
        spread = (0.6 * (1 - scores) ** 3)[:, None] * np.tile(self.xywh[rows, 2:], 2)
        boxes = (self.xywh[rows] + rng.normal(size=(count, 4)) * spread).clip(1, 460).round(2)
        mistaken = rng.random(count) > 0.5 + scores
        classes = np.where(mistaken, rng.integers(len(CLASSES), size=count), self.classes[rows])
        columns = (self.owners[rows] + 1, classes + 1, boxes, scores.round(5))
        listed = (
            json.dumps(dict(zip(("image_id", "category_id", "bbox", "score"), row)))
            for row in zip(*(column.tolist() for column in columns))
        )
        put("results.json", f"[{', '.join(listed)}]")

    def _write_guesses(self):
        """As few results as a thresholded model gives."""
        os.makedirs("guesses", exist_ok=True)
        os.chdir("guesses")
        self._write_results(10)
        os.chdir("..")
