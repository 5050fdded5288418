import re

import annot
from annot.converters.spec import Feature
from tests.support import REPOSITORY, text

PAGES = [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]


def format_table():
    rows = [["Format", "What it is", "Also holds"], ["---"] * 3]
    for format in annot.formats():
        held = (
            "everything"
            if format.holds == set(Feature)
            else ", ".join(f for f in Feature if f in format.holds)
        )
        rows.append([f"`{format.name}`", format.summary, held])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def test_the_table_of_formats_is_the_registry():
    assert format_table() in text(REPOSITORY / "docs/formats.md"), f"Paste this:\n{format_table()}"


def test_the_python_examples_run(small):
    annot.write(small, "voc", "voc")
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", text(REPOSITORY / "docs/python.md")):
        exec(example, names)
    assert (names["report"].boxes_out, round(names["scores"]["AP"], 6)) == (3, 1)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", text(page)):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
