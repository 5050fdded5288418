"""A dataset with one label fault of each kind."""

from dataclasses import replace

from annot import Annotation, Box, Dataset, Sample
from tests.support import picture

FOX, OWL = (
    Annotation("fox", Box(20, 30, 80, 70), occluded=True),
    Annotation("owl", Box(100, 10, 150, 90)),
)
FAULTS = {
    "0.jpg": ("overlooked object", [FOX]),
    "1.jpg": ("wrong class", [FOX, replace(OWL, label="fox")]),
    "2.jpg": ("bad box", [FOX, replace(OWL, box=Box(125, 10, 175, 90))]),
    "3.jpg": ("box on nothing", [FOX, OWL, Annotation("owl", Box(155, 20, 195, 80))]),
}


def sides():
    """The right labels, the same with a fault of each kind, and a good model's predictions."""
    right = [
        Sample(f"{i}.jpg", 200, 100, [FOX, OWL], file=picture(f"in/{i}.jpg", color=(8 * i, 0, 0)))
        for i in range(30)
    ]
    faulty = [replace(s, annotations=FAULTS.get(s.path, (None, s.annotations))[1]) for s in right]
    found = [replace(s, annotations=[replace(a, score=0.95) for a in s.annotations]) for s in right]
    return tuple(map(Dataset.from_samples, (right, faulty, found)))
