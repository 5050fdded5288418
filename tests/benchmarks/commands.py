"""`--help`, `inspect`, `eval`, `check` and `predict`, each beside its peer."""

import json
import os
import random
import subprocess
from pathlib import Path

from PIL import Image

import annot
from tests.benchmarks.inputs import COCO_FILE, Labels, put
from tests.benchmarks.processes import ANNOT, python, race

_TYPER = """
import typer
app = typer.Typer()
app.command("one")(lambda: None)
app.command("two")(lambda: None)
app(["--help"])
"""
_HOTCOCO = f"""
import hotcoco
truth = hotcoco.COCO("{COCO_FILE}")
e = hotcoco.COCOeval(truth, truth.load_res("results.json"), "bbox")
e.evaluate(); e.accumulate(); e.summarize()
e.tide_errors(); e.confusion_matrix(); e.image_diagnostics()
print(e.stats[0])
"""
_CLEANVISION = """
from cleanvision import Imagelab
lab = Imagelab(data_path="photos")
lab.find_issues({"exact_duplicates": {}, "near_duplicates": {}})
print(sum(len(each) - 1 for each in lab.info["exact_duplicates"]["sets"]))
"""
_PIPELINE = """
import json, os, transformers
detect = transformers.pipeline("object-detection", "{model}")
images = json.load(open("{truth}"))["images"]
found = detect(["{folder}/" + each["file_name"] for each in images], threshold={threshold})
ids = detect.model.config.label2id
os.mkdir("out")
json.dump([
    dict(image_id=image["id"], category_id=ids[each["label"]], score=each["score"],
         bbox=[(b := each["box"])["xmin"], b["ymin"], b["xmax"] - b["xmin"], b["ymax"] - b["ymin"]])
    for image, boxes in zip(images, found) for each in boxes if each["label"] != "N/A"
], open("out/results.json", "w"))
"""
_PHOTOS, _COPIES = 1000, 20


def public_data():
    if not os.environ.get("ANNOT_TEST_DATA"):
        raise SystemExit("This suite needs real photographs: set ANNOT_TEST_DATA.")
    return Path(os.environ["ANNOT_TEST_DATA"], "data")


def help_(bench):
    """`annot --help` beside a bare Typer program."""
    commands = {"annot": [*ANNOT, "--help"], "Typer": python(_TYPER)}
    race("--help", commands, lambda _, printed: "Usage" in printed, 3 * bench.rounds)


def native(labels):
    labels.prepare("coco")
    if not Path("native").exists():
        arguments = ["convert", "coco", "annot", "-o", "native", "--images", "none"]
        subprocess.run([*ANNOT, *arguments], check=True, stdout=subprocess.DEVNULL)
    return labels


def inspect(bench):
    """The native format, without and with its images, beside `json.load` of the data as COCO."""
    for kind in ("plain", "polygons"):
        labels = native(bench.enter(Labels, max(bench.sizes), kind))
        if kind == "plain" and not Path("whole").exists():
            labels.prepare("yolo")
            annot.convert("coco", "whole", "annot", image_dir="yolo/images", images="link")
            for link in Path("whole/images/train").iterdir():  # as good as copies, in no space
                target = link.resolve()
                link.unlink()
                link.hardlink_to(target)
        commands = {
            "annot": [*ANNOT, "inspect", "native"],
            **({"with images": [*ANNOT, "inspect", "whole"]} if kind == "plain" else {}),
            "API": python("import annot; print(annot.summarize(annot.read('native'))['boxes'])"),
            "json.load": python(
                f"import json; print(len(json.load(open('{COCO_FILE}'))['annotations']))"
            ),
        }
        race(
            f"inspect, {labels.images:,} {kind} images",
            commands,
            lambda _, printed, count=labels.checksum[0]: str(count) in printed.replace(",", ""),
            bench.rounds,
        )


def eval_(bench):
    """5,000 images and 500,000 detections, beside hotcoco with TIDE and its diagnostics."""
    bench.enter(Labels, 5000).prepare("coco", "results")
    commands = {
        "hotcoco": python(_HOTCOCO, bench.peers),
        "annot": [*ANNOT, "eval", "coco", "results.json", "--json"],
        "API": python(
            "import annot; print(annot.evaluate('coco', 'results.json').to_dict()['metrics']['AP'])"
        ),
    }
    found = []

    def verify(name, printed):
        found.append(
            json.loads(printed)["metrics"]["AP"] if name == "annot" else float(printed.split()[-1])
        )
        return found[0] > 0 and abs(found[-1] - found[0]) < 1e-9

    race("eval, 500,000 detections", commands, verify, bench.rounds)


def photographs(longer_side, count=_PHOTOS):
    """Collages of four real photographs, so that all differ, and `_COPIES` exact copies."""
    folder = Path(f"photos-{count}x{longer_side}")
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if Path("photos/classes.txt").exists():
        return
    size = longer_side // 2, longer_side * 3 // 8
    files = sorted((public_data() / "voc100-multiformat").rglob("*.jpg"))
    sources, rng = (
        [Image.open(file).convert("RGB").resize(size) for file in files],
        random.Random(0),
    )
    for number in range(count):
        put(f"photos/{number}.txt", f"0 0.5 0.5 0.{number % (count - _COPIES) % 7 + 2} 0.3\n")
        if number >= count - _COPIES:
            os.link(f"photos/{number - count + _COPIES}.jpg", f"photos/{number}.jpg")
            continue
        sheet = Image.new("RGB", (2 * size[0], 2 * size[1]))
        for at, source in enumerate(rng.sample(sources, 4)):
            sheet.paste(source, (at % 2 * size[0], at // 2 * size[1]))
        sheet.save(f"photos/{number}.jpg", quality=92)
    put("photos/classes.txt", "thing\n")


def check(bench):
    """All checks beside CleanVision's search for duplicates, on JPEGs of two sizes."""
    for side, count in ((640, 5 * _PHOTOS), (2000, _PHOTOS)):
        bench.enter(photographs, side, count)
        commands = {
            "annot": [*ANNOT, "check", "photos", "--all"],
            "API": python("import annot; print(annot.check('photos').findings)"),
            "CleanVision": python(_CLEANVISION, bench.peers),
        }

        def verify(name, printed):
            copies = (
                int(printed.split()[-1]) if name == "CleanVision" else printed.count("is identical")
            )
            return copies == _COPIES

        race(f"check, {count:,} JPEGs {side} px wide", commands, verify, bench.rounds, "photos")


def predict(bench):
    """DETR on 50 images of COCO beside the transformers pipeline, with the AP of each."""
    data = public_data() / "coco-val2017-50"
    truth, folder = data / "annotations/instances_val2017.json", data / "val2017"
    model, threshold = "facebook/detr-resnet-50", 0.05
    bench.enter(lambda: None)
    commands = {
        "pipeline": python(
            _PIPELINE.format(model=model, truth=truth, folder=folder, threshold=threshold)
        ),
        "annot": [
            *ANNOT,
            "predict",
            model,
            folder,
            "-o",
            "out",
            "--images",
            "none",
            f"--threshold={threshold}",
        ],
        "API": python(
            f"import annot; found = annot.predict('{model}', '{folder}', threshold={threshold})\n"
            "annot.write(found, 'out', 'coco', images='none')"
        ),
    }
    scores = {}

    def verify(name, _):
        scores[name] = annot.evaluate(
            truth, "out/results.json" if name == "pipeline" else "out"
        ).metrics["AP"]
        return scores[name] > scores["pipeline"] - 0.01

    race("predict, 50 images", commands, verify, bench.rounds)
    print("  AP:", ", ".join(f"{name} {score:.4f}" for name, score in scores.items()))
