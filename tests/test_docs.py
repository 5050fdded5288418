import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import annot
from annot.cli import review, share
from annot.cli.main import app
from annot.converters.spec import Feature
from annot.runtime.ports import free_port
from tests.support import REPOSITORY, cli, text

RELEASE = "722d9a6"
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def examples(markdown):
    return re.findall(r"(?s)```(sh|python)\n(.*?)```", markdown)


def released_page(page):
    """As release 0.1.0 had it, if it had that page and this is a clone with its history."""
    name = page.relative_to(REPOSITORY).as_posix()
    command = ["git", "-C", REPOSITORY, "show", f"{RELEASE}:{name}"]
    return subprocess.run(command, capture_output=True, encoding="utf-8").stdout


def format_table():
    rows = [["Format", "What it is", "Also holds"], ["---"] * 3]
    for format in annot.formats(read_only=True):
        held = (
            "everything"
            if format.holds == set(Feature)
            else ", ".join(f for f in Feature if f in format.holds)
        )
        rows.append(
            [f"`{format.name}`", format.summary + " (read only)" * (not format.write), held]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def test_the_table_of_formats_is_the_registry():
    assert format_table() in text(REPOSITORY / "docs/formats.md"), f"Paste this:\n{format_table()}"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, tiny_detr):
    """What the tutorial leaves, and the other pages start from."""
    from tests import tiny
    from tests.videos import video

    folder = tmp_path_factory.mktemp("manual") / "work"
    cli("demo", "-o", folder, "--minutes", 0)
    with contextlib.chdir(folder):
        annot.convert("voc", "coco", "coco")
        annot.train("coco", "run", model=tiny_detr, epochs=1, image_size=96)
        truth = annot.read("coco", split="test")
        wrong = np.where(
            np.arange(len(truth.annotations)) == 0,
            1 - np.sign(truth.category_ids),
            truth.category_ids,
        )
        annot.write(
            truth.with_annotations(score=[0.9] * len(wrong), category_id=wrong), "found", "coco"
        )
        shutil.copytree("coco/images/val", "photos")
        tiny.sam("sam")
        shutil.copy(truth[0].file, "photo.jpg")
        video("clip.mp4", [truth[0].image] * 3)
    return folder


def quick(example):
    """The same with the tiny default model, and for a moment."""
    example = re.sub(r' --model detr|model="detr", ', "", example)
    example = re.sub(r"(?m)^annot audit \w+(?= +#)(?<! run)", r"\g<0> --max-minutes 0", example)
    example = re.sub(r"(?m)^annot round .* answers.*", r"\g<0> --max-minutes 0", example)
    example = re.sub(r"(?m)^annot segment .*", r"\g<0> --model sam --split val", example)
    return re.sub(r"(--max-minutes |max_minutes=)\d+", r"\g<1>0.01", example)


def run_line(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "cd":
        os.chdir(*arguments)
    elif program == "annot":
        cli(*arguments)
    elif program in ("torchrun", "accelerate"):
        port = []
        if program == "torchrun":
            port = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
        subprocess.run([Path(sys.executable).with_name(program), *port, *arguments], check=True)
    else:  # these are how the tests themselves get installed and run
        assert program in ("pip", "make")


@pytest.mark.parametrize(
    ("page", "markdown"),
    [
        pytest.param(page, markdown, id=f"{version} {page.name}")
        for page in PAGES
        for version, markdown in (("today's", text(page)), ("released", released_page(page)))
        if examples(markdown)
        if version == "today's" or examples(markdown) != examples(text(page))
    ],
)
def test_the_examples_run(page, markdown, workspace, tiny_detr, fiftyone, hub, dinov2, monkeypatch):
    monkeypatch.setenv("ANNOT_MODEL", str(tiny_detr))
    for module in (review, share):
        monkeypatch.setattr(module, "wait_for_interrupt", lambda close, *_: close())
    if page.name == "README.md":
        shutil.copytree(workspace / "voc", "voc")
    elif page.name != "tutorial.md":
        shutil.copytree(workspace, ".", dirs_exist_ok=True)
    for name in re.findall(r'(?:--name |name=")(\w+)', markdown):
        if fiftyone.dataset_exists(name):  # from the other version of this page
            fiftyone.delete_dataset(name)
    names = {}
    for language, example in examples(markdown):
        if language == "python":
            exec(quick(example), names)
        else:
            for line in quick(example).splitlines():
                run_line(line)
    if page.name == "python.md":
        assert (names["report"].boxes_out, round(names["scores"]["AP"], 6)) == (395, 1)


def test_the_tutorial_shows_what_is_printed(workspace):
    with contextlib.chdir(workspace):
        printed = cli("convert", "voc", "coco", "-o", "../again").stdout.replace("../again", "coco")
    (shown,) = re.findall(r"(?s)```text\n(.*?)```", text(REPOSITORY / "docs/tutorial.md"))
    assert set(shown.splitlines()) <= set(printed.splitlines())


def test_the_example_in_each_help_is_a_right_call():
    group = typer.main.get_command(app)
    for name, command in group.commands.items():
        (example,) = re.findall(rf"Example: annot {name}\b(.*)", command.help)
        assert command.make_context(name, shlex.split(example)).params


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", text(page)):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
