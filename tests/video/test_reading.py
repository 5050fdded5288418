import http.server
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import annot
from annot.notes import Notes
from annot.video.files import find_videos
from annot.video.reading import read_frames
from annot.video.writing import write_video
from tests.support import put
from tests.videos import RATE, cut_short, number_of, numbered_picture, video

CONTAINERS = [
    ("a.mp4", "libx264"),
    ("a.MOV", "libx264"),
    ("a.mkv", "libx264"),
    ("a.webm", "libvpx"),
    ("a.avi", "mjpeg"),
    ("a.ts", "libx264"),
]


def read(*paths):
    """The frames, and the detail of each finding by its code."""
    notes = Notes()
    frames = list(read_frames(find_videos(paths), notes))
    return frames, {each.code: str(each) for each in notes.findings()}


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_each_frame_comes_once_with_its_number_and_time(name, codec):
    frames, findings = read(video(name, codec=codec))
    assert [each.index for each in frames] == list(range(30))
    assert [number_of(each.image) for each in frames] == pytest.approx(range(30), abs=0.5)
    assert [each.time for each in frames] == pytest.approx(np.arange(30) / RATE)
    assert not findings


def test_a_varying_frame_rate_keeps_its_times():
    times = [0, 0.1, 0.15, 0.9, 1.0]
    frames, findings = read(video("a.mp4", 5, times=times))
    assert ([each.time for each in frames], findings) == (pytest.approx(times), {})


@pytest.mark.parametrize(
    ("rotation", "size", "mark"),
    [(-90, (64, 96), (60, 4)), (90, (64, 96), (4, 92)), (180, (96, 64), (92, 60))],
)
def test_a_phone_video_is_upright_as_in_a_browser(rotation, size, mark, page):
    file = video("a.mp4", 3, rotation=rotation)
    image = read(file)[0][0].image
    assert image.size == size
    assert min(image.getpixel(mark)) > 240

    page.goto(put("a.html", '<body style="margin: 0"><video src="a.mp4">').absolute().as_uri())
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    page.locator("video").screenshot(path="shown.png")
    shown = np.asarray(Image.open("shown.png").convert("RGB"), dtype=int)
    assert abs(shown - np.asarray(image)).mean() < 3


def test_oblong_pixels_become_square():
    assert read(video("a.mp4", 2, aspect=Fraction(4, 3)))[0][0].image.size == (128, 64)


@pytest.mark.parametrize(("name", "codec"), CONTAINERS[:5])
def test_a_file_that_is_cut_short_gives_what_it_has_and_says_so(name, codec):
    noise = np.random.default_rng(0).integers(256, size=(30, 64, 96, 3), dtype=np.uint8)
    options = {"movflags": "faststart"} if name.lower()[2:] in ("mp4", "mov") else None
    file = video(name, map(Image.fromarray, noise), codec, options=options)
    frames, findings = read(cut_short(file))
    assert 1 <= len(frames) < 25
    assert " of 3.0 s" in findings["video-cut-short"]


def test_frames_after_a_damaged_one_keep_their_numbers():
    file = video("a.mp4", codec="mjpeg")
    with av.open(str(file)) as container:
        start, size = [(each.pos, each.size) for each in container.demux()][12]
    content = file.read_bytes()
    put(file, content[:start] + bytes(size) + content[start + size :])
    frames, findings = read(file)
    assert [each.index for each in frames] == [*range(12), *range(13, 30)]
    assert [number_of(each.image) for each in frames] == [each.index for each in frames]
    assert "1 frame that cannot be decoded" in findings["frame-not-read"]


def test_a_file_that_cannot_be_opened_is_named_and_the_others_are_read():
    cut_short(video("clips/unfinished.mp4"))
    put("clips/text.avi", "not a video")
    with pytest.raises(annot.DataError, match=r"(?s)Not one frame.*text.avi"):
        read("clips")
    video("clips/whole.mp4")
    frames, findings = read("clips")
    assert len(frames) == 30
    assert "2 videos that cannot be read" in findings["video-not-read"]


def test_a_playlist_under_a_videos_name_leads_nowhere():
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    video("other.mp4")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.ts"
        put("a.mp4", f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        put("b.mp4", "ffconcat version 1.0\nfile other.mp4\n")
        with pytest.raises(annot.DataError):
            read("a.mp4", "b.mp4")
        server.shutdown()
    assert not requests


def test_names_and_titles_are_only_text():
    file = video("pipe:0 %03d.mkv", 3)
    put(file, file.read_bytes().replace(b"Lavf", b"L\xe4\xfff"))
    assert len(read(file)[0]) == 3


def test_videos_of_one_name_are_told_apart():
    for name in ("x/a.mp4", "x/A.mov", "x/sub/a.mp4", "y/a.mp4", "y/a-2.mp4"):
        put(name, "")
    names = [each.name.lower() for each in find_videos(["x", "y", "y/a.mp4"])]
    assert len(names) == len(set(names)) == 5


def test_a_written_video_plays_in_a_browser_with_its_times_and_colours(page, tmp_path):
    pictures = [
        Image.new("RGB", (1281, 721), (200, 40, 40)),
        numbered_picture(1),
        numbered_picture(2),
    ]
    write_video(tmp_path / "a.mp4", zip([0, 0.5, 2], pictures))
    assert [each.time for each in read("a.mp4")[0]] == pytest.approx([0, 0.5, 2])
    page.goto(put("a.html", '<video muted src="a.mp4">').absolute().as_uri())
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    page.locator("video").screenshot(path="shown.png")
    assert Image.open("shown.png").getpixel((99, 99))[:3] == pytest.approx((200, 40, 40), abs=5)
    page.evaluate("document.querySelector('video').play()")
    page.wait_for_function("document.querySelector('video').currentTime > 0.5")
