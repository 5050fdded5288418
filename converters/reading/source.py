"""A source as readers see it: its files, its images and the user's options."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from annot.converters.options import ReadOptions
from annot.converters.parsing.json_files import JsonFile
from annot.converters.parsing.values import RecordError
from annot.files.finder import ImageFinder
from annot.files.tree import Tree

if TYPE_CHECKING:
    from annot.schema.dataset import Dataset


class Outline(NamedTuple):
    """What tells one JSON format from another: the top keys, or those of a list's records."""

    is_list: bool = False
    keys: frozenset[str] = frozenset()
    error: RecordError | None = None


class Source:
    def __init__(
        self,
        tree: Tree,
        options: ReadOptions,
        reference: "Dataset | None" = None,
        *,
        confined: bool = False,
    ) -> None:
        self.tree, self.options, self.reference, self.confined = tree, options, reference, confined
        self.finder = ImageFinder(tree, options.image_dir, confined)
        self._outlines: dict[str, Outline] = {}
        self._largest: tuple[str, JsonFile] | None = None

    def at(self, path: Path, only: list[str] | None = None) -> "Source":
        """Another place, such as the one that a config file points to, with the same options."""
        return Source(Tree(path, only=only), self.options, self.reference, confined=self.confined)

    def json(self, file: str) -> JsonFile:
        """Of the documents parsed for their outline, the largest is kept until it is asked for."""
        if self._largest and self._largest[0] == file:
            (_, document), self._largest = self._largest, None
            return document
        return JsonFile(self.tree.path(file))

    def outline(self, file: str) -> Outline:
        if file not in self._outlines:
            try:
                document = self.json(file)
                if self._largest is None or document.size > self._largest[1].size:
                    self._largest = file, document
                self._outlines[file] = Outline(isinstance(document.top, list), document.names())
            except RecordError as error:
                self._outlines[file] = Outline(error=error)
            except OSError as error:
                self._outlines[file] = Outline(error=RecordError(error.strerror or str(error)))
        return self._outlines[file]
