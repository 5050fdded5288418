"""Every command ends in a result or a message on datasets that lack something."""

import json

import pytest
from typer.testing import CliRunner

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.cli.main import app
from tests.support import FORMATS, one_image

FOX = Annotation("fox", Box(20, 30, 80, 70))
DATASETS = {
    "no boxes": lambda: one_image(),
    "unlabelled": lambda: one_image(labelled=False),
    "only a crowd": lambda: one_image(Annotation("fox", Box(0, 0, 50, 50), crowd=True)),
    "a box far away": lambda: one_image(Annotation("fox", Box(-9e8, 0, 9e8, 0))),
    "no files": lambda: Dataset.from_samples(Sample(f"{n}.jpg", 200, 100, [FOX]) for n in "ab"),
    "no sizes": lambda: Dataset.from_samples(Sample(f"{n}.jpg", annotations=[FOX]) for n in "ab"),
}
COMMANDS = [
    "inspect data -o grid.png --html page.html",
    "inspect data --crops",
    "inspect data --predictions data",
    "check data",
    "check data --fix -o OUT",
    "eval data data --against data --html page.html",
    "audit data data --min-score 0 -o OUT --to prodigy",
    "diff data data",
    "split data -o OUT",
    "merge data data --update -o OUT",
    "filter data --largest --sample 1 -o OUT",
    "remap data --first-id 0 -o OUT",
    "tile data --size 64 -o OUT",
    *(f"convert auto {format} data -o OUT" for format in FORMATS),
]


@pytest.mark.parametrize("name", DATASETS)
def test_no_command_ends_in_a_traceback(name):
    annot.write(DATASETS[name](), "data", "annot")
    for number, line in enumerate(COMMANDS):
        arguments = [*line.replace("OUT", f"out{number}").split(), "--json"]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        document = json.loads(result.stdout, parse_constant=pytest.fail)
        assert result.exit_code == 0 or (result.exit_code == 1 and document["findings"]), line
        if line.startswith("convert") and result.exit_code == 0:
            assert len(annot.read(f"out{number}", skip_invalid=True)) == document["images"], line
