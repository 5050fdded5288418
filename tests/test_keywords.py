import inspect
import pickle

import pytest
import typer

import annot
from annot.cli.main import app
from tests import stubs
from tests.support import cli, cli_json, one_image, text


@pytest.mark.parametrize("name", [name for name in dir(annot) if name.islower()])
def test_every_parameter_has_a_name_and_a_type(name):
    for parameter in inspect.signature(getattr(annot, name)).parameters.values():
        assert parameter.kind != parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty


def test_the_stub_is_up_to_date():
    assert text(stubs.STUB) == stubs.stub(), "run `make stubs`"


def test_help_shows_each_default_and_its_description():
    assert inspect.signature(annot.tile).parameters["overlap"].default == 0.2
    assert inspect.signature(annot.check).parameters["skip_invalid"].default is True
    assert "\n    image_dir: Where the images are" in annot.tile.__doc__


def test_a_misspelt_keyword_is_named(small):
    with pytest.raises(annot.UsageError, match=r"'sead'\. Did you mean seed\?"):
        annot.split(small, sead=1)
    with pytest.raises(annot.UsageError, match="'settings'"):
        annot.split(small, settings=None)


def test_a_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(annot.read)) is annot.read


def test_repeated_lists_add_up():
    stray, wide = annot.Box(5, 5, 5, 5), annot.Box(5, 5, 210, 50)
    annot.write(
        one_image(*(annot.Annotation("fox", box) for box in (stray, wide))), "data", "annot"
    )
    both = ["zero-area", "out-of-bounds"]
    selected = cli_json("check", "data", "--select", both[0], "--select", both[1], status=1)
    assert [each["code"] for each in selected["findings"]] == both
    ignored = cli_json("check", "data", "--ignore", both[0], "--ignore", both[1])
    assert {each["code"] for each in ignored["findings"]}.isdisjoint(both)
    assert [each.code for each in annot.check("data", select=both).findings] == both


def test_no_repeated_flag_loses_a_value():
    refused = 0
    for name, command in typer.main.get_command(app).commands.items():
        for flag in command.params:
            if flag.opts[0].startswith("--") and not (flag.multiple or flag.is_flag):
                printed = cli(name, flag.opts[0], "1", flag.opts[0], "2", status=2).stderr
                assert "takes one value" in printed
                refused += 1
    assert refused > 200


def test_splits_add_up(small):
    data = small.with_images(split=["train", "test", "val"])
    annot.write(data, "data", "coco")
    both = ["--split", "train", "--split", "valid"]
    assert cli_json("convert", "coco", "voc", "data", *both)["splits"] == {"train": 1, "val": 1}
    assert cli_json("filter", "data", "-o", "some", *both)["images"] == 2
    assert cli_json("inspect", "data", "-o", "grid.png", *both)["shown"] == ["a.jpg", "c.jpg"]
    assert cli_json("eval", "data", "data", *both)["splits"] == ["train", "val"]
    assert annot.read("data", split=["val", "test"]).splits == ["val", "test"]
    assert "no split 'tset'" in cli("inspect", "data", *both, "--split", "tset", status=2).stderr


def test_what_is_neither_a_path_nor_a_dataset_is_named(small):
    with pytest.raises(annot.UsageError, match=r"a path or an annot\.Dataset; got list"):
        annot.evaluate(small, [{"boxes": []}])
