"""A source as readers see it: its files, its images and the user's options."""

from collections.abc import Callable, Set
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from annot.converters.joining.names import folders_agree
from annot.converters.options import ReadOptions
from annot.converters.parsing.json_files import JsonFile
from annot.converters.parsing.values import RecordError
from annot.files.finder import ImageFinder, stem_key, stem_keys
from annot.files.names import stem_and_suffix
from annot.files.tree import FileTree

if TYPE_CHECKING:
    from annot.schema.dataset import Dataset


class Outline(NamedTuple):
    """What tells one JSON format from another: the top keys, or those of a list's records."""

    is_list: bool = False
    keys: frozenset[str] = frozenset()
    error: RecordError | None = None


class ReferenceImage(NamedTuple):
    path: str
    split: str | None
    file: str | None
    width: int | None
    height: int | None


class Source:
    """`reference` is the ground truth of predictions.

    A `confined` source, such as an archive, may not lead to files outside itself.
    """

    def __init__(
        self,
        tree: FileTree,
        options: ReadOptions,
        reference: Dataset | None = None,
        *,
        confined: bool = False,
    ) -> None:
        self.tree = tree
        self.options = options
        self.reference = reference
        self.confined = confined
        self.finder = ImageFinder(tree, options.image_dir, confined)
        self.unread_labels: list[str] = []
        self._outlines: dict[str, Outline] = {}
        self._largest: tuple[str, JsonFile] | None = None

    def at(self, path: Path, only: list[str] | None = None) -> Source:
        """Another place, such as the one that a config file points to, with the same options."""
        return Source(
            FileTree(path, only=only), self.options, self.reference, confined=self.confined
        )

    def without(self, files: Set[str], *, are_labels: bool = False) -> Source:
        """If the files `are_labels`, the images that they are for must not pass for background."""
        source = Source(
            self.tree.without(files), self.options, self.reference, confined=self.confined
        )
        source._outlines = self._outlines
        source.unread_labels = [*self.unread_labels, *(files if are_labels else ())]
        return source

    def json_like(self) -> list[str]:
        """The JSON files. A file that is named together with its format may have any suffix."""
        is_named = self.tree.is_file and self.options.format not in (None, "auto")
        return self.tree.files if is_named else self.tree.with_suffix(".json")

    def json(self, file: str) -> JsonFile:
        """Of the documents parsed for their outline, the largest is kept until it is asked for."""
        if self._largest and self._largest[0] == file:
            document = self._largest[1]
            self._largest = None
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

    def find_json(self, wanted: Callable[[Outline], object]) -> str | None:
        """For a format's `detect`: the first such file in a sample of the JSON files."""
        files = self.tree.sample(".json")
        return next((file for file in files if wanted(self.outline(file))), None)

    def find_in_reference(
        self, path: str, split: str | None, is_stem: bool
    ) -> list[ReferenceImage]:
        """The images of the reference that fit a name best."""
        by_stem = self._reference_by_stem
        same_stem = next((by_stem[key] for key in stem_keys(path, is_stem) if key in by_stem), [])
        images = [image for image in same_stem if folders_agree(path, image.path)]
        # Each further clue narrows them down, unless it would leave none.
        for wanted in filter(None, (split, self.options.only_split)):
            images = [image for image in images if image.split == wanted] or images
        stem = stem_and_suffix(path)[0]
        return [image for image in images if stem_and_suffix(image.path)[0] == stem] or images

    @cached_property
    def _reference_by_stem(self) -> dict[str, list[ReferenceImage]]:
        by_stem: dict[str, list[ReferenceImage]] = {}
        if self.reference is not None:
            columns = self.reference.images.select(ReferenceImage._fields).to_pydict()
            for image in map(ReferenceImage, *columns.values()):
                by_stem.setdefault(stem_key(image.path), []).append(image)
        return by_stem
