"""The program under other locales, in a shell's completion, and at a terminal."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import annot
from annot import Annotation, Box, Dataset
from tests.support import FORMATS, boxes, codes, one_image, process

ASCII = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_names_survive_a_locale_that_is_not_utf8():
    annot.write(one_image(Annotation("猫", Box(20, 30, 80, 70))), "coco", "coco")
    script = (
        "import annot\n"
        "for each in annot.formats():\n"
        "    annot.convert('coco', f'out/{each.name}', each.name)\n"
        "    assert annot.read(f'out/{each.name}').class_names == ('\\u732b',), each.name"
    )
    result = subprocess.run([sys.executable, "-c", script], env=ASCII, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert sorted(os.listdir("out")) == sorted(FORMATS)
    for arguments in (
        "inspect coco -o a.png --html a.html",
        "check coco",
        "eval coco coco",
        "--help",
    ):
        result = process(*arguments.split(), env=ASCII)
        assert result.returncode == 0, result.stderr
    assert "\\u732b" in process("inspect", "coco", env=ASCII).stdout


def test_an_image_name_that_the_locale_cannot_spell_is_changed_and_reported():
    (sample,) = one_image(Annotation("fox", Box(20, 30, 80, 70)))
    annot.write(Dataset.from_samples([replace(sample, path="猫.jpg")]), "hf", "hf")
    result = process("convert", "hf", "yolo", env=ASCII)
    assert "1 image renamed" in result.stdout, result.stderr
    assert boxes(annot.read("yolo")) == [("&#29483;.jpg", "fox", 20, 30, 80, 70)]


def test_names_that_windows_refuses_are_changed():
    (sample,) = one_image(Annotation("fox", Box(20, 30, 80, 70)))
    named = [replace(sample, path=path) for path in ("aux.jpg", "dot./Con.v2.jpg", "auxin.jpg")]
    assert codes(annot.write(Dataset.from_samples(named), "out", "coco"))["image-renamed"] == 2
    assert [each.path for each in annot.read("out")] == [
        "_aux.jpg",
        "dot_/_Con.v2.jpg",
        "auxin.jpg",
    ]


def test_the_shell_completes_commands_flags_and_formats():
    def completed(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        env = {**os.environ, "_ANNOT_COMPLETE": "complete_bash", **words}
        program = Path(sys.executable).with_name("annot")
        return subprocess.check_output([program], env=env, encoding="utf-8").split()

    assert completed("annot con") == ["convert"]
    assert completed("annot convert voc co") == ["coco", "coco-results"]
    assert completed("annot convert --skip") == ["--skip-invalid"]


def test_long_work_shows_progress_at_a_terminal_and_short_work_does_not():
    script = (
        "import time; from annot.runtime.progress import spinner_after_delay, track\n"
        "with spinner_after_delay('Brief'): list(track(range(9), 'Short'))\n"
        "with spinner_after_delay('Waiting'): [time.sleep(0.1) for _ in track(range(18), 'Counting')]"
    )
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    seen = [word.encode() in shown for word in ("Waiting", "Counting", "Brief", "Short")]
    assert seen == [True, True, False, False]


def test_what_a_library_prints_stays_out_of_the_json():
    script = (
        "import os, sys, annot; from annot.cli.main import main\n"
        "annot.formats = lambda **_: [print('Python'), os.write(1, b'C')] and []\n"
        "sys.argv = ['annot', 'formats', '--json']; main()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert (json.loads(result.stdout), result.stderr) == ({"formats": []}, "Python\nC")
