import json

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import cli, cli_json, put

FOX = Annotation("fox", Box(20, 30, 80, 70))


def dataset(**images):
    samples = (Sample(f"{name}.jpg", 200, 100, objects) for name, objects in images.items())
    return Dataset.from_samples(samples)


def test_changes_are_listed_by_image_with_the_box_before_and_after():
    moved, owl = Annotation("fox", Box(21.5, 30, 80, 70)), Annotation("owl", FOX.box)
    first = dataset(a=[], b=[FOX], gone=[FOX], c=[FOX])
    second = dataset(new=[FOX], c=[owl], b=[moved], a=[FOX])
    fox = {"label": "fox", "xyxy": [20, 30, 80, 70]}
    assert [tuple(each.values()) for each in annot.diff(first, second).changes] == [
        ("a.jpg", "added", None, fox),
        ("b.jpg", "moved", fox, {"label": "fox", "xyxy": [21.5, 30, 80, 70]}),
        ("gone.jpg", "removed", fox, None),
        ("c.jpg", "relabelled", fox, fox | {"label": "owl"}),
        ("new.jpg", "added", None, fox),
    ]


def test_the_command_and_the_function_give_the_same_document():
    annot.write(dataset(a=[FOX], b=[FOX]), "first", "voc")
    nudged, moved = (Annotation("fox", Box(x, 30, 80, 70)) for x in (21, 25.5))
    annot.write(dataset(a=[nudged], b=[moved]), "second", "coco")
    put("first/Annotations/broken.xml", "<annotation><obj")
    printed = cli_json("diff", "first", "second", "--tolerance", 2)
    assert json.loads(json.dumps(annot.diff("first", "second", tolerance=2).to_dict())) == printed
    assert (printed["unchanged"], printed["counts"]) == (1, {"moved": 1})
    assert "fox 20,30,80,70  fox 25.5,30,80,70" in cli("diff", "first", "second").stdout
