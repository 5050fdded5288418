"""Every command gives the right result, or the right refusal, on datasets that lack something."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.cli.main import app
from tests.support import FORMATS, boxes, one_image

FOX = Annotation("fox", Box(20, 30, 80, 70))
COMMANDS = {
    "grid": "inspect data -o grid.png --html page.html",
    "crops": "inspect data --crops",
    "pairs": "inspect data --predictions data",
    "check": "check data",
    "fix": "check data --fix -o OUT",
    "eval": "eval data data --against data --html page.html",
    "audit": "audit data data --min-score 0 -o OUT --to prodigy",
    "diff": "diff data data",
    "split": "split data -o OUT",
    "merge": "merge data data --update -o OUT",
    "filter": "filter data --largest --sample 1 -o OUT",
    "remap": "remap data --first-id 0 -o OUT",
    "tile": "tile data --size 64 -o OUT",
    **{format: f"convert auto {format} data -o OUT" for format in FORMATS},
}
WRITERS = ("fix", "split", "merge", "filter", "remap", "tile", *FORMATS)
NORMALIZED_FORMATS = ("yolo", "darknet", "openimages", "gemini")


class Refused(NamedTuple):
    """Exit status 1, with these words in the error, and no output."""

    words: str


class FailsCheck(NamedTuple):
    """A check that ends with errors of this code."""

    code: str


class Writes(NamedTuple):
    images: int
    boxes: int


def each(names, outcome):
    return dict.fromkeys(names.split(), outcome)


def two_images(*size):
    return Dataset.from_samples(Sample(f"{name}.jpg", *size, [FOX]) for name in "ab")


NO_CROPS = {"crops": Refused("nothing to crop")}
WITHOUT_FILES = {
    **NO_CROPS,
    **each("check fix", FailsCheck("missing-image")),
    "filter": Writes(1, 1),
    "tile": Refused("needs every image"),
}
# Each dataset, and the commands that do not simply succeed with all its images and boxes.
CASES = {
    "no boxes": (
        one_image,
        {**NO_CROPS, "tile": Writes(8, 0), **each("csv openimages", Refused("No image is left"))},
    ),
    "unlabelled": (
        lambda: one_image(labelled=False),
        {
            **NO_CROPS,
            "tile": Writes(8, 0),
            **each("pairs eval audit", Refused("None of the predicted images is labelled")),
            **each("coco coco-results cvat hf hf-disk imagefolder", Refused("No image is left")),
            **each("yolo darknet csv openimages createml", Refused("No image is left")),
        },
    ),
    "only a crowd": (
        lambda: one_image(Annotation("fox", Box(0, 0, 50, 50), crowd=True)),
        {
            "tile": Writes(8, 1),
            **each("filter coco-results voc labelstudio labelstudio-min labelme", Writes(1, 0)),
            **each("prodigy yolo darknet kitti dota createml gemini", Writes(1, 0)),
        },
    ),
    "a box far away": (
        lambda: one_image(Annotation("fox", Box(-9e8, 0, 9e8, 0))),
        {**NO_CROPS, "check": FailsCheck("zero-area"), "fix": Writes(1, 0), "tile": Writes(8, 0)},
    ),
    "no files": (lambda: two_images(200, 100), WITHOUT_FILES),
    "no sizes": (
        lambda: two_images(None, None),
        {
            **WITHOUT_FILES,
            **each("coco coco-results voc cvat labelstudio", Refused("needs image sizes")),
            **each("labelstudio-min yolo darknet openimages gemini", Refused("needs image sizes")),
        },
    ),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("case", CASES)
def test_the_outcome(case, command):
    make, exceptions = CASES[case]
    dataset = make()
    annot.write(dataset, "data", "annot")
    arguments = [*COMMANDS[command].replace("OUT", "out").split(), "--json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    document = json.loads(result.stdout, parse_constant=pytest.fail)
    expected = exceptions.get(command, Writes(len(dataset), len(dataset.annotations)))
    assert result.exit_code == (0 if isinstance(expected, Writes) else 1), document
    if isinstance(expected, Refused):
        assert expected.words in document["error"]
        assert not Path("out").exists()
    elif isinstance(expected, FailsCheck):
        errors = {each["code"] for each in document["findings"] if each["severity"] == "error"}
        assert errors == {expected.code}
    elif command in WRITERS:
        report = document.get("fixed", document)
        assert (report["images"], report["boxes_out"]) == expected
        # Fractions of an image cannot be read back without its file.
        readable = dataset.has_pixels.all() or command not in NORMALIZED_FORMATS
        written = annot.read("out", skip_invalid=not readable)
        assert (len(written), len(boxes(written))) == (
            expected.images,
            expected.boxes if readable else 0,
        )
    elif command == "diff":
        assert (document["changes"], document["unchanged"]) == ([], expected.boxes)
    else:
        assert document["images"] == expected.images
