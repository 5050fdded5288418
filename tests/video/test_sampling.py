from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import cli, cli_json, codes, put
from tests.videos import cut_short, number_of, video


def taken(folder="out"):
    return sorted(file.name for file in Path(folder).glob("*.jpg"))


def scene(seed, size=(96, 64)):
    cells = np.random.default_rng(seed).integers(256, size=(size[1] // 16, size[0] // 16, 3))
    return Image.fromarray(cells.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def test_a_frame_a_second_with_its_video_number_and_time_in_its_name():
    assert "3 frames of 1 video" in cli("frames", video("my clip.v2.mp4"), "-o", "out").stdout
    assert taken() == [f"my_clip_v2_f0000{n}0_{1000 * n}ms.jpg" for n in range(3)]
    assert [number_of(Image.open(f"out/{name}")) for name in taken()] == [0, 10, 20]


@pytest.mark.parametrize(("fps", "count"), [(0.5, 2), (5, 15), (3, 9), (10, 30), (100, 30)])
def test_a_rate(fps, count):
    assert annot.frames(video("a.mkv"), "out", fps=fps).frames == len(taken()) == count


def test_scenes_are_found_at_cuts_and_along_a_pan_but_not_for_a_small_change():
    busy = [scene(1) for _ in range(10)]
    for step, picture in enumerate(busy):
        picture.paste("white", (8 * step, 20, 8 * step + 12, 32))
    wide = scene(3, (192, 64))
    pan = [wide.crop((x, 0, x + 96, 64)) for x in range(40)]
    file = video("a.mp4", [*busy, *[scene(2)] * 10, *pan])
    annot.frames(file, "out", scenes=True)
    numbers = [int(name[3:9]) for name in taken()]
    assert numbers[:3] == [0, 10, 20]
    assert 2 <= len(numbers[3:]) <= 15
    annot.frames(file, "keen", change=0.02)
    assert len([name for name in taken("keen") if int(name[3:9]) < 10]) == 5


def labelled(folder):
    objects = [Annotation("thing", Box(10, 10, 30, 30))]
    files = sorted(Path(folder).glob("*.jpg"))
    return Dataset.from_samples(Sample(f.name, 96, 64, objects, file=f) for f in files)


def test_split_keeps_a_video_together_in_any_format_and_check_sees_it_apart():
    for number in range(10):
        video(f"clips/{number}.mp4", [scene(10 * number + each) for each in range(4)])
    assert cli_json("frames", "clips", "-o", "out", "--fps", 10)["frames"] == 40
    annot.write(labelled("out"), "yolo", "yolo")
    result = annot.split("yolo", replace=True)
    assert len({(Path(each.path).name[0], each.split) for each in result}) == 10
    assert len(result.splits) == 3
    mixed = result.with_images(split=["train", "val"] * 20)
    assert "are frames of one video" in str(annot.check(mixed).findings)


def test_the_frames_of_a_lone_video_are_split_in_stretches():
    annot.frames(video("a.mp4", map(scene, range(40))), "out", fps=10)
    result = annot.split(labelled("out"))
    splits = [each.split for each in result]
    assert len(set(splits)) == 3
    assert sum(a != b for a, b in pairwise(splits)) == codes(result)["related-parted"] <= 8


def test_damage_is_told_once():
    file = cut_short(video("a.mkv", map(scene, range(30))))
    result = cli("frames", file, "-o", "out")
    assert result.output.count("1 video cut short") == 1
    assert taken()


def test_wrong_calls_write_nothing():
    file = video("clips/a.mp4")
    put("mine/notes.txt", "mine")
    assert "fps must be above 0" in cli("frames", file, "-o", "out", "--fps", 0, status=2).stderr
    assert "at most 1" in cli("frames", file, "-o", "out", "--change", 30, status=2).stderr
    assert "does not exist" in cli("frames", "b.mp4", "-o", "out", status=1).stderr
    assert "Found no videos" in cli("frames", "mine", "-o", "out", status=1).stderr
    cli("frames", put("c.mp4", "text"), "-o", "out", status=1)
    for folder in ("mine", "clips"):
        cli("frames", file, "-o", folder, "--force", status=1)
    assert not Path("out").exists()
    assert file.exists()
