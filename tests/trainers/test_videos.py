"""Predicting on videos."""

import csv
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Dataset, Sample
from annot.notes import Notes
from annot.video import reading
from annot.video.files import find_videos
from tests.support import cli, cli_json, picture, text
from tests.videos import cut_short, video


@pytest.fixture
def clip(blocks):
    """A phone's video of five frames with two blocks, and five with none."""
    scenes = [blocks[0].image] * 5 + [Image.new("RGB", (160, 96), (200,) * 3)] * 5
    return video("clip.mp4", [each.rotate(90, expand=True) for each in scenes], rotation=-90)


def rows(file="out/detections.csv"):
    return list(csv.DictReader(text(file).splitlines()))


def frames_of(file):
    return list(reading.read_frames(find_videos([file]), Notes()))


@pytest.mark.parametrize("kind", ["run", "exported"])
def test_a_table_with_frame_and_time_and_a_drawn_video(kind, clip, blocks, request):
    model = Path(request.getfixturevalue(kind))
    printed = cli("predict", model, clip, "-o", "out", "--draw", "--threshold", 0.5).stdout
    assert "Kept 10 boxes from score 0.5 up. 5 of 10 frames got none." in printed
    reds = [row for row in rows() if row["class"] == "red"]
    assert [(row["frame"], row["time"]) for row in reds] == [(f"{n}", f"0.{n}00") for n in range(5)]
    corners = [float(reds[0][name]) for name in ("xmin", "ymin", "xmax", "ymax")]
    assert corners == pytest.approx([10, 10, 70, 60], abs=8)
    assert [row["frame"] for row in rows() if not row["class"]] == list("56789")

    drawn, plain = frames_of("out/drawn/clip.mp4"), frames_of(clip)
    assert [(f.time, f.image.size) for f in drawn] == [(f.time, (160, 96)) for f in plain]
    changes = [abs(np.asarray(a.image, int) - b.image).mean() for a, b in zip(drawn, plain)]
    assert min(changes[:5]) > 5 > max(changes[5:])
    assert cli_json("predict", model, clip, "-o", "out", "--force")["frames"] == 10


def test_the_table_python_and_other_formats_agree(exported, clip):
    model = annot.load(exported, threshold=0.5)
    streamed = [(frame.name, each) for frame, found in model.stream(clip) for each in found.scores]
    annot.predict_to_folder(model, clip, "out")
    annot.predict_to_folder(model, clip, "coco", to="coco", draw=True)
    for dataset in (annot.read("out"), annot.read("coco"), annot.predict(model, clip)):
        assert len(dataset) == 10
        found = [(sample.path, each.score) for sample in dataset for each in sample.annotations]
        assert found == [(name, pytest.approx(score, abs=1e-4)) for name, score in streamed]
    assert len(frames_of("coco/drawn/clip.mp4")) == 10


def test_predictions_on_a_video_are_scored_against_its_labelled_frames(exported, clip, blocks):
    annot.frames(clip, "taken", fps=10)
    files = sorted(Path("taken").glob("*.jpg"))[:5]
    truth = Dataset.from_samples(
        Sample(f.name, 160, 96, blocks[0].annotations, file=f) for f in files
    )
    predictions = annot.predict(exported, clip)[:5]
    assert annot.evaluate(truth, predictions).metrics["AP50"] == 1


def test_only_a_few_frames_are_held_at_a_time(exported, run, monkeypatch):
    alive, counts, frame_type = weakref.WeakValueDictionary(), [], reading.Frame

    def counted(*fields):
        alive[len(counts)] = frame = frame_type(*fields)
        counts.append(len(alive))
        return frame

    monkeypatch.setattr(reading, "Frame", counted)
    for number, model in enumerate((exported, run)):
        annot.predict_to_folder(model, video("long.mp4", 100), f"out{number}", draw=True)
    assert len(counts) == 200
    assert max(counts) < 40


def test_a_damaged_video_gives_what_it_has_unless_strict(exported):
    noise = np.random.default_rng(0).integers(256, size=(30, 64, 96, 3), dtype=np.uint8)
    file = cut_short(video("a.mkv", map(Image.fromarray, noise)))
    assert (
        "--strict" in cli("predict", Path(exported), file, "-o", "out", "--strict", status=1).stderr
    )
    assert not Path("out").exists()
    result = cli("predict", Path(exported), file, "-o", "out")
    assert result.output.count("1 video cut short") == 1
    assert 5 < len({row["frame"] for row in rows()}) < 25


def test_a_folder_of_videos_and_one_that_also_has_images(exported):
    video("clips/=a.mp4", 2), video("clips/day 2/b.MOV", 3)
    saved = annot.predict_to_folder(exported, "clips", "out", draw=True)
    assert saved.files == ["detections.csv", "drawn/_a.mp4", "drawn/day_2_b.mp4"]
    assert len({(row["video"], row["frame"]) for row in rows()}) == 5
    picture("clips/c.jpg")
    printed = cli("predict", Path(exported), "clips", "-o", "mixed").stdout
    assert "2 videos among the images left out" in printed
