"""The ways to pick images from a pool, none of which takes a copy of an image that it has."""

import os
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from annot.arrays import Floats, Ints
from annot.duplicates.search import Duplicates
from annot.findings import count_text
from annot.labelling import usefulness
from annot.labelling.coverage import Directions, covering
from annot.labelling.suggestions import Suggester
from annot.schema.concatenation import concatenate
from annot.schema.dataset import Dataset

# An image is compared, pixel by pixel, with this many of the nearest, if they are so alike.
_COMPARED, _MIN_COPY_LIKENESS = 3, 0.5
# The model looks at all of a pool up to this size. Of a larger one it gets a shortlist.
_WHOLE_POOL = 600
_MIN_SHORTLIST, _SHORTLIST_PER_PICK = 200, 5

Reasons = dict[int, str]
"""Why each row was picked, in the order of picking."""


class Chooser:
    """`images` has a direction for each row of `whole`, whose classes include the model's."""

    def __init__(
        self, whole: Dataset, images: Directions, candidates: Ints, done: Ints, seed: int
    ) -> None:
        self.copies: list[int] = []
        self._whole = whole
        self._files = whole.images["file"].to_pylist()
        self._images = images
        self._candidates = candidates
        self._done = done
        self._taken = done.tolist()
        self._taken_images = np.empty_like(images)  # only the rows that are filled take memory
        self._taken_images[: len(done)] = images[done]
        self._rng = np.random.default_rng(seed)

    def at_random(self, count: int) -> Reasons:
        rows = filter(self._take, self._rng.permutation(self._candidates).tolist())
        return dict.fromkeys(islice(rows, count), "drawn at random")

    def varied(self, count: int) -> Reasons:
        rows = list(
            covering(self._images, self._candidates, self._done, count, self._rng, self._take)
        )
        sizes = np.bincount(self._nearest_taken(), minlength=len(self._taken))[len(self._done) :]
        return {
            row: f"stands for {count_text(int(size), 'image')}" if size > 1 else "one of a kind"
            for row, size in zip(rows, sizes)
        }

    def like(self, examples: Directions, files: Sequence[str], count: int) -> Reasons:
        similar = self._images[self._candidates] @ examples.T
        ranked = np.argsort(-similar.max(axis=1), kind="stable")
        reasons: Reasons = {}
        for index, nearest in zip(ranked, similar[ranked].argmax(axis=1)):
            row = int(self._candidates[index])
            if self._take(row, [files[nearest]]):
                reasons[row] = (
                    f"like {os.path.basename(files[nearest])} ({similar[index, nearest]:.2f})"
                )
            if len(reasons) == count:
                break
        return reasons

    def useful(self, model: Suggester, count: int) -> Reasons:
        labelled = usefulness.labelled_examples(self._whole.select_images(self._done))
        so_far = labelled.sum(axis=0)
        rows, found = self._shortlist(model, count, labelled)
        examples = usefulness.expected_examples(found, model.threshold)
        # A class that the model lacks is none that it can point to.
        known = np.isin(found.class_names, model.classes)
        best = usefulness.most_useful(
            self._images[rows],
            examples,
            self._images[self._done],
            so_far,
            lambda index: self._take(int(rows[index])),
        )
        return {
            int(rows[index]): usefulness.reason(
                found.select_images([index]).select_classes(known), model.threshold, so_far[known]
            )
            for index in islice(best, count)
        }

    def _shortlist(self, model: Suggester, count: int, labelled: Floats) -> tuple[Ints, Dataset]:
        """Some candidates, and the model's boxes of every score on them.

        Half cover the pool, and half look like the most useful of those and of the labelled images.
        """
        half = max(_MIN_SHORTLIST, _SHORTLIST_PER_PICK * count) // 2
        if len(self._candidates) <= max(_WHOLE_POOL, 2 * half):
            return self._predict(model, self._candidates)
        first, found = self._predict(
            model, covering(self._images, self._candidates, self._done, half, self._rng)
        )
        examples = np.vstack([labelled, usefulness.expected_examples(found, model.threshold)])
        worth = usefulness.worth(examples, labelled.sum(axis=0))
        guessed = usefulness.guess_worth(self._images, np.append(self._done, first), worth)
        rest = np.setdiff1d(self._candidates, first)
        # The very best may all be frames of one scene, so they too are chosen for variety.
        promising = rest[np.argsort(-guessed[rest])[: max(len(rest) // 20, half)]]
        second, more = self._predict(
            model, covering(self._images, promising, np.append(self._done, first), half, self._rng)
        )
        return np.append(first, second), concatenate([found, more])

    def _predict(self, model: Suggester, rows: Iterable[int]) -> tuple[Ints, Dataset]:
        chosen = np.fromiter(rows, np.int64)
        images = self._whole.select_images(chosen)
        found = model.every_box(images)
        decoded = np.isin(images.images["file"].to_pylist(), found.images["file"].to_pylist())
        return chosen[decoded], found

    def _take(self, row: int, other_files: Sequence[str] = ()) -> bool:
        """Note an image as picked, unless it is a copy of a picked or labelled one."""
        similar = self._taken_images[: len(self._taken)] @ self._images[row]
        nearest = np.argsort(-similar)[:_COMPARED]
        files = [self._files[self._taken[i]] for i in nearest if similar[i] >= _MIN_COPY_LIKENESS]
        files += other_files
        if files and 0 in Duplicates([self._files[row], *files]).groups[1:]:
            self.copies.append(row)
            return False
        self._taken_images[len(self._taken)] = self._images[row]
        self._taken.append(row)
        return True

    def _nearest_taken(self) -> Ints:
        """For each candidate, the place among the labelled and picked images of the one most like it."""
        taken = self._taken_images[: len(self._taken)]
        parts = np.array_split(self._candidates, len(self._candidates) // 2000 + 1)
        return np.concatenate([(self._images[part] @ taken.T).argmax(axis=1) for part in parts])
