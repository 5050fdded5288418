"""Deep, many-banded and transparent images show their scene wherever annot uses their pixels."""

import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import annot
from annot.images.decoding import load_upright
from tests.support import cli, codes, process, put


def scene(dtype=np.float32, bands=1):
    """200 x 100 values that rise from 500 at the left to 3500 at the right, with some grain."""
    grain = np.random.default_rng(0).integers(0, 20, (100, 200, bands))
    return (np.linspace(500, 3480, 200)[:, None] + grain).astype(dtype).squeeze()


def with_top_rows(pixels, value, rows=30):
    pixels[:rows] = value
    return pixels


def with_hot_pixels(pixels, *values):
    pixels[5, 5 : 5 + len(values)] = values
    return pixels


def tiff(pixels, **options):
    tifffile.imwrite("a.tif", pixels, **options)
    return "a.tif"


def png(pixels):
    return put("a.png", imagecodecs.png_encode(pixels))


BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
IMAGES = {
    "NaN": lambda: tiff(with_top_rows(scene(), np.nan)),
    "infinity": lambda: tiff(with_hot_pixels(scene(), np.inf, -np.inf)),
    "float64 from 0 to 1": lambda: tiff(scene(np.float64) / 3500),
    "-9999": lambda: tiff(with_top_rows(scene(np.int16), -9999)),
    "lowest float": lambda: tiff(with_top_rows(scene(), np.finfo(np.float32).min, rows=60)),
    "lowest float, declared": lambda: tiff(
        with_top_rows(scene(), np.finfo(np.float32).min),
        extratags=[(42113, "s", 0, "-3.4028234663852886e+38")],
    ),
    "declared no-data": lambda: tiff(
        with_top_rows(scene(np.uint16), 9000), extratags=[(42113, "s", 0, "9000")]
    ),
    "65535": lambda: png(with_top_rows(scene(np.uint16), 65535)),
    "two no-data values": lambda: tiff(with_top_rows(with_top_rows(scene(), 1e6), -1e6, rows=10)),
    "hot pixel": lambda: png(with_hot_pixels(scene(np.uint16), 65535)),
    "hot pixels": lambda: tiff(
        with_hot_pixels(scene(np.uint16), 65535, 50000, 40000, 30000, 20000)
    ),
    "12-bit RGB TIFF": lambda: tiff(scene(np.uint16, 3), photometric="rgb", compression="lzw"),
    "12-bit RGB PNG": lambda: png(scene(np.uint16, 3)),
    "float RGB": lambda: tiff(with_top_rows(scene(bands=3), np.nan), photometric="rgb"),
    "two bands": lambda: tiff(scene(np.uint16, 2), **BANDS),
    "five bands": lambda: tiff(scene(np.uint16, 5), tile=(64, 64), bigtiff=True, **BANDS),
    "five planes": lambda: tiff(
        np.moveaxis(scene(bands=5), 2, 0), photometric="minisblack", planarconfig="separate"
    ),
    "five 8-bit bands": lambda: tiff((scene(bands=5) / 14).astype(np.uint8), **BANDS),
    "infrared declared as alpha": lambda: tiff((scene(bands=4) / 13.7).astype(np.uint8)),
}


def dataset_with(file):
    Path("data").mkdir()
    Path(file).rename(Path("data", file))
    put("data/a.txt", "0 0.5 0.5 0.3 0.4")
    put("data/classes.txt", "fox")
    return annot.read("data")


@pytest.mark.parametrize("name", IMAGES)
def test_tiles_show_the_scene(name, caplog, recwarn):
    tiles = annot.tile(dataset_with(IMAGES[name]()), size=100, overlap=0)
    row = np.hstack([np.asarray(Image.open(sample.file))[80, :, 0] for sample in tiles])
    darkest = 36 if "8-bit" in name or "infrared" in name else 0
    assert np.abs(row - np.linspace(darkest, 253, 200)).max() < 8
    assert codes(tiles)["image-flattened"] == 1
    assert {record.name for record in caplog.records} == {"annot"}
    assert not recwarn.list


def test_an_image_that_needs_no_cutting_is_made_like_the_tiles():
    (sample,) = annot.tile(dataset_with(IMAGES["12-bit RGB TIFF"]()), size=640)
    assert (sample.path, len(sample.annotations)) == ("a.png", 1)
    assert np.asarray(Image.open(sample.file)).max() == 255


@pytest.mark.parametrize("name", ["NaN", "hot pixel", "12-bit RGB TIFF", "five bands"])
def test_grids_training_and_the_copy_search_see_the_scene(name):
    from annot.trainers.data.batches import BatchLoader
    from annot.trainers.models.preprocessing import Preprocessing

    dataset = dataset_with(IMAGES[name]())
    drawn = np.asarray(annot.grid(dataset).image.convert("L"))
    assert len(np.unique(drawn[220])) > 200
    assert BatchLoader(dataset, Preprocessing((200, 100))).decoded(0)[0, 80].float().std() > 60
    load_upright(dataset[0].file).save("data/b.png")
    put("data/b.txt", "0 0.5 0.5 0.3 0.4")
    assert [group.code for group in annot.check("data").groups if "image" in group.code] == [
        "duplicate-image"
    ]


def test_a_few_marks_on_a_flat_field_are_not_outliers():
    pixels = np.zeros((2000, 2000), np.float32)
    pixels[1001, 1001] = 0.5
    assert np.asarray(load_upright(tiff(pixels)))[1001, 1000:1002, 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    "name", ["a.png", "a.webp", "a.tif", "grey.png", "palette.png", "deep.png"]
)
def test_what_was_erased_does_not_show(name):
    pixels = np.full((100, 200, 4), 255, np.uint8)
    pixels[..., :3], pixels[:, 100:] = 90, (200, 0, 0, 0)
    picture = Image.fromarray(pixels)
    if name == "deep.png":
        put(name, imagecodecs.png_encode(pixels * np.uint16(257)))
    elif name == "palette.png":
        picture.quantize().save(name)
    else:
        picture.convert("LA" if name == "grey.png" else "RGBA").save(
            name, lossless=True, exact=True
        )
    shown = np.asarray(load_upright(name))
    assert (shown[:, 100:] == 255).all()
    assert (shown[:, :100] < 128).all()


def test_public_tiffs(shared):
    cli("convert", "auto", "coco", shared / "cases/tiff-five-bands/in")
    assert [(sample.width, sample.height) for sample in annot.read("coco")] == [(200, 100)] * 2
    assert process("inspect", shared / "cases/tiff-five-bands/in", "-o", "a.png").stderr == ""
    assert load_upright(shared / "cases/tiff-rgb16/in/images/a.tif").getextrema()[0] == (0, 255)


CALLER = """
import warnings
import numpy, pandas, pyarrow
from PIL import Image

Image.MAX_IMAGE_PIXELS = 100
warnings.simplefilter("error", Image.DecompressionBombWarning)
filters = list(warnings.filters)
import annot

tiles = annot.tile(annot.read("data"), size=150)
annot.write(tiles, "out", "coco")
print(len(tiles), Image.MAX_IMAGE_PIXELS, warnings.filters == filters)
try:
    Image.open(annot.read("data")[0].file)
except Image.DecompressionBombError:
    print("refused")
"""


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.gif"])
def test_the_callers_pixel_limit_is_neither_changed_nor_applied(name):
    Image.new("RGB", (200, 100)).save(name)
    dataset_with(name)
    result = subprocess.run([sys.executable, "-c", CALLER], capture_output=True, timeout=120)
    assert result.stdout.split() == [b"2", b"100", b"True", b"refused"], result.stderr


def test_an_aerial_image_past_pillows_own_limit_is_read():
    Image.new("1", (15_000, 12_000)).save("a.tif", compression="group4")
    assert load_upright(dataset_with("a.tif")[0].file, mode="1").size == (15_000, 12_000)
