"""Exported pixels fit their labels, also for a program that ignores EXIF."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageFilter, ImageOps

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import FORMATS, boxes, cli, codes

KEEP_IMAGE_BYTES = {"annot", "cvat", "labelme", "labelstudio", "labelstudio-min", "prodigy"}
SIZE = (203, 101)
BOX = (20, 10, 70, 40)
# How a camera stores the upright picture under each tag.
STORED = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def scene():
    """A dark texture with one white object."""
    noise = np.random.default_rng(0).integers(0, 120, (*SIZE[::-1], 3), np.uint8)
    picture = Image.fromarray(noise).filter(ImageFilter.GaussianBlur(1))
    picture.paste("white", BOX)
    return np.asarray(picture)


def photograph(name, orientation, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.Make] = "A camera"
    Image.fromarray(STORED[orientation](scene())).save(name, exif=exif, **options)
    return name


def dataset_of(*files):
    fox = Annotation("fox", Box(*BOX))
    return Dataset.from_samples(Sample(f, *SIZE, [fox], file=Path(f).resolve()) for f in files)


def white_box(pixels):
    rows, columns = np.nonzero(pixels.min(axis=2) > 180)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("images", ["copy", "link"])
def test_torchvision_finds_the_object_in_its_box(images):
    from torchvision.datasets import CocoDetection
    from torchvision.io import decode_image

    files = [photograph(f"{n}.{kind}", n) for n in STORED for kind in ("jpg", "png", "webp")]
    report = annot.write(dataset_of(*files), "coco", "coco", images=images, strict=True)
    folder = Path("coco/images/default")
    loaded = CocoDetection(folder, next(Path("coco/annotations").iterdir()))
    assert len(loaded) == 24
    for picture, (target,) in loaded:
        x, y, width, height = target["bbox"]
        assert white_box(np.asarray(picture)) == (x, y, x + width, y + height)
    for file in folder.iterdir():
        assert file.is_symlink() == (images == "link" and file.stem == "1")
        for applied in (False, True):
            pixels = decode_image(str(file), apply_exif_orientation=applied)
            assert white_box(pixels.permute(1, 2, 0).numpy()) == BOX
    assert codes(report)["image-turned-upright"] == 21


@pytest.mark.parametrize("format", FORMATS)
def test_training_formats_get_upright_pixels_and_the_others_the_bytes(format):
    files = [photograph("turned.jpg", 6), photograph("upright.jpg", 1)]
    report = annot.write(dataset_of(*files), "out", format)
    turned, upright = (sample.file.read_bytes() for sample in annot.read("out"))
    assert upright == Path("upright.jpg").read_bytes()
    if format in KEEP_IMAGE_BYTES:
        assert turned == Path("turned.jpg").read_bytes()
        assert "image-turned-upright" not in codes(report)
    else:
        assert white_box(np.asarray(Image.open(io.BytesIO(turned)))) == BOX
        assert codes(report)["image-turned-upright"] == 1


def test_to_hf_embeds_upright_pixels():
    (part,) = annot.to_hf(dataset_of(photograph("a.jpg", 8))).values()
    content = part.data["image"][0]["bytes"].as_py()
    assert white_box(np.asarray(Image.open(io.BytesIO(content)))) == BOX


@pytest.mark.parametrize(
    ("name", "options", "max_error"),
    [
        ("a.jpg", {"quality": 50}, 2),
        ("a.jpg", {"quality": 98}, 2),
        ("a.webp", {}, 0),
        ("a.avif", {}, 2),
        ("a.webp", {"lossless": True}, 0),
        ("a.png", {}, 0),
        ("a.tif", {}, 0),
    ],
)
@pytest.mark.parametrize("orientation", [3, 6])
def test_turning_shows_no_loss_and_keeps_type_and_colours(name, options, max_error, orientation):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photograph(name, orientation, icc_profile=profile, **options)
    annot.write(dataset_of(name), "out", "yolo")
    before = Image.open(io.BytesIO(Path(name).read_bytes()))
    after = Image.open(f"out/images/default/{name}")
    assert (after.format, after.info["icc_profile"]) == (before.format, profile)
    assert after.getexif().get(ExifTags.Base.Orientation, 1) == 1
    assert name == "a.tif" or after.getexif()[ExifTags.Base.Make] == "A camera"
    errors = np.asarray(after, float) - np.asarray(ImageOps.exif_transpose(before))
    assert np.sqrt((errors**2).mean()) <= max_error


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("bands", [1, 3, 5])
def test_a_deep_tiff_is_turned_with_all_its_bits_and_bands(orientation, bands):
    pixels = np.random.default_rng(0).integers(0, 4096, (*SIZE[::-1], bands), np.uint16).squeeze()
    tifffile.imwrite(
        "a.tif",
        STORED[orientation](pixels),
        photometric="rgb" if bands == 3 else "minisblack",
        planarconfig="contig" if bands > 1 else None,
        extratags=[(ExifTags.Base.Orientation, "H", 1, orientation)],
    )
    annot.write(dataset_of("a.tif"), "out", "yolo")
    assert np.array_equal(tifffile.imread("out/images/default/a.tif"), pixels)


def test_a_turned_image_that_is_cut_off_is_copied_as_it_is():
    file = Path(photograph("a.jpg", 6))
    file.write_bytes(file.read_bytes()[:-500])
    annot.write(dataset_of("a.jpg"), "out", "coco")
    assert Path("out/images/default/a.jpg").read_bytes() == file.read_bytes()


def test_an_upright_export_merges_with_its_source_as_the_same_image():
    dataset = dataset_of(photograph("a.jpg", 6))
    annot.write(dataset, "native", "annot")
    assert "1 image that EXIF turns" in cli("convert", "annot", "coco", "native").stdout
    cli("merge", "native", "coco", "--update", "-o", "merged")
    assert boxes(annot.read("merged")) == boxes(dataset)
