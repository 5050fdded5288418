from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from annot import Box, BoxFormat, SchemaError, convert_boxes

# The box (20, 30, 80, 70) of a 200x100 image, worked out by hand.
BY_HAND = {
    "xyxy": (20, 30, 80, 70),
    "xywh": (20, 30, 60, 40),
    "cxcywh": (50, 50, 60, 40),
    "yxyx": (30, 20, 70, 80),
    "xyxy_normalized": (0.1, 0.3, 0.4, 0.7),
    "xywh_normalized": (0.1, 0.3, 0.3, 0.4),
    "cxcywh_normalized": (0.25, 0.5, 0.3, 0.4),
    "yxyx_normalized": (0.3, 0.1, 0.7, 0.4),
    "xyxy_1000": (100, 300, 400, 700),
    "xywh_1000": (100, 300, 300, 400),
    "cxcywh_1000": (250, 500, 300, 400),
    "yxyx_1000": (300, 100, 700, 400),
}
PAIRS = list(product(BoxFormat, repeat=2))


def test_every_pair_gives_the_answer_worked_out_by_hand():
    for source, target in PAIRS:
        result = convert_boxes(BY_HAND[source], source, target, (200, 100))
        assert result == pytest.approx(BY_HAND[target]), (source, target)


@given(
    st.lists(st.floats(-5000, 5000), min_size=4, max_size=4),
    st.tuples(st.integers(1, 10_000), st.integers(1, 10_000)),
)
def test_any_route_between_two_formats_keeps_the_box(values, size):
    xyxy = np.sort(np.reshape(values, (2, 2)), axis=0).ravel()
    for source, target in PAIRS:
        there = convert_boxes(convert_boxes(xyxy, "xyxy", source, size), source, target, size)
        assert Box.from_format(there, target, size).xyxy == pytest.approx(xyxy, abs=1e-6)


def test_a_width_comes_back_without_float_noise():
    written = (268.69, 130.97, 92.1, 151.24)
    assert Box.from_format(written, "xywh").to_format("xywh") == written


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (([1, 2, 3], "xyxy"), r"box must be four numbers; got \[1, 2, 3\]"),
        (([1, 2, 3, 4], "xyzw"), "box format must be one of .* got 'xyzw'"),
        (([0.1, 0.2, 0.3, 0.4], "xyxy_normalized"), "size_wh .* got None"),
    ],
)
def test_a_wrong_call_names_field_and_value(arguments, named):
    with pytest.raises(SchemaError, match=named):
        Box.from_format(*arguments)
