import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from annot.matching import Overlaps


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), unique=True, max_size=30))
def test_greedy_matching_is_that_of_choosing_one_by_one(pairs):
    expected = []
    for row, (a, b) in enumerate(pairs):
        if all(a != pairs[each][0] and b != pairs[each][1] for each in expected):
            expected.append(row)
    first, second = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    matches = Overlaps(first, second, np.ones(len(pairs))).match_greedily(np.arange(len(pairs)))
    assert matches.tolist() == expected
