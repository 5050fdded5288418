"""What each labelling tool makes of annot's tasks when a person accepts some as they are."""

import json
from pathlib import Path

from lxml import etree


def labelme(tasks, names, export):
    for name in names:
        file = Path(tasks, "default", name).with_suffix(".json")
        file.write_text(json.dumps({**json.loads(file.read_text()), "flags": {"checked": True}}))
    return tasks


def prodigy(tasks, names, export):
    lines = map(json.loads, Path(tasks, "default.jsonl").read_text(encoding="utf-8").splitlines())
    answers = [
        task | {"answer": "accept" if task["meta"]["file"] in names else "ignore"} for task in lines
    ]
    Path(file := f"{export}.jsonl").write_text(
        "\n".join(map(json.dumps, answers)), encoding="utf-8"
    )
    return file


def labelstudio(tasks, names, export):
    every = json.loads(Path(tasks, "default.json").read_text(encoding="utf-8"))
    for task in every:
        result = [box for each in task.get("predictions", ()) for box in each["result"]]
        done = Path(task["data"]["image"]).name in names
        task["annotations"] = [{"completed_by": 1, "result": result}] if done else []
    Path(file := f"{export}.json").write_text(json.dumps(every), encoding="utf-8")
    return file


def cvat(tasks, names, export):
    root = etree.parse(Path(tasks, "default/annotations.xml"))
    for image in root.iterfind("image"):
        if image.get("name") in names:
            image.remove(image.find("tag"))
    root.write(file := f"{export}.xml")
    return file


ACCEPT = {each.__name__: each for each in (labelme, prodigy, labelstudio, cvat)}
