"""Damaged files give a dataset or a located error, and never a traceback."""

import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

import annot
from annot import Annotation, Box, Dataset, Rle, Rotation, Sample
from annot.schema import rle, shapes
from tests.support import FORMATS, picture

ROUNDS = 2 * int(os.environ.get("ANNOT_EXAMPLES", "30"))
JUNK = [
    b"",
    b"null",
    b"[]",
    b"{}",
    b'""',
    b"-1",
    b"1e400",
    b"NaN",
    b"true",
    b"99999999999999999999",
    b'"x"',
    b"[[]]",
    b"0.5",
    b"\xff",
    b"\x00",
    b"../x",
    b"1e9",
]
TOKEN = re.compile(
    rb'"[^"\n]*"|-?[\d.]+|\[[^\[\]]*\]|\{[^{}]*\}|(?<=>)[^<\n]+|<(\w+)>[^<]*</\1>|[A-Za-z_]+'
)


def mutated(content, dice):
    tokens, lines = list(TOKEN.finditer(content)), content.split(b"\n")
    at, line = dice.randrange(len(content) + 1), dice.randrange(len(lines))
    match dice.choice(
        ["token"] * 6 + ["cut", "byte", "drop line", "repeat line"] if tokens else ["byte"]
    ):
        case "token":
            token = dice.choice(tokens)
            return content[: token.start()] + dice.choice(JUNK) + content[token.end() :]
        case "cut":
            return content[:at]
        case "byte":
            return content[:at] + bytes([dice.randrange(256)]) + content[at + 1 :]
        case "drop line":
            return b"\n".join(lines[:line] + lines[line + 1 :])
    return b"\n".join(lines[: line + 1] + lines[line:])


def rich_dataset():
    xyxy, turn = shapes.rotated_box((50, 50), 30, 20, 30)
    mask = Rle(**rle.rle_from_patch(np.tri(6, 6, dtype=bool), 4, 4, (200, 100)))
    objects = [
        Annotation("fox", Box(20, 30, 80, 70), score=0.5, difficult=True, keypoints=[25, 35, 2]),
        Annotation("owl", Box(10, 10, 30, 40), polygons=[[10, 10, 30, 12, 20, 40]]),
        Annotation("owl", Box(*xyxy), rotation=Rotation(**turn)),
        Annotation("fox", Box(4, 4, 10, 10), rle=mask),
    ]
    return Dataset.from_samples(
        Sample(f"{name}.jpg", 200, 100, objects, split=name, file=picture(f"{name}.jpg"))
        for name in ("train", "val")
    )


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_gives_a_dataset_or_a_located_error(format):
    annot.write(rich_dataset(), "data", format)
    files = sorted(f for f in Path("data").rglob("[!.]*") if f.is_file() and f.suffix != ".jpg")
    dice, refusals = random.Random(format), 0
    for round in range(ROUNDS):
        file = dice.choices(files, [f.stat().st_size for f in files])[0]
        original = file.read_bytes()
        file.write_bytes(mutated(original, dice))
        try:
            dataset = annot.read("data", format, skip_invalid=round % 2 == 1)
        except annot.DataError as error:
            refusals += 1
            assert all(each.file for each in error.findings)
            assert error.findings or "data" in error.message, error
        else:
            assert len(list(dataset)) == len(dataset)
            if round % 3 == 0 and any(sample.annotations for sample in dataset):
                annot.write(dataset, f"out{round}", format, images="none", skip_invalid=True)
        file.write_bytes(original)
    assert refusals
