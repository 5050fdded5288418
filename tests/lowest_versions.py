"""Prints pip constraints that pin each dependency to its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
extras = [names for extra, names in project["optional-dependencies"].items() if extra != "dev"]
for requirement in sorted(set(project["dependencies"]).union(*extras)):
    if bound := re.fullmatch(r"([\w-]+)>=([\d.]+)[^;]*", requirement):
        print(f"{bound[1]}=={bound[2]}")
