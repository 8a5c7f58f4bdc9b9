"""Contrasts that are written out as a matrix."""

import json

import numpy as np
import pytest

from propreg.errors import PropregError
from propreg.formula import Encoder, build_frame

DATA = {"y": [0.2, 0.5, 0.4, 0.3], "g": ["c", "a", "b", "a"]}


def test_a_matrix_codes_fitted_and_new_rows():
    frame = build_frame("y ~ C(g, cbind(ab = c(1, -1, 0), c(1, 1, -2)))", DATA)
    np.testing.assert_array_equal(frame.designs["mu"].matrix[:, 1:], [[0, -2], [1, 1], [-1, 1], [1, 1]])
    assert [name.rpartition(")")[2] for name in frame.designs["mu"].r_names[1:]] == ["ab", "2"]
    stored = Encoder.from_dict(json.loads(json.dumps(frame.encoder.to_dict())))
    np.testing.assert_array_equal(stored.encode({"g": ["b"]}).designs["mu"].matrix, [[1, -1, 1]])


@pytest.mark.parametrize("matrix", ["c(1, 2), c(0, 1)", "c(1, 2, 3)", "c(1, 2, Inf), c(0, 1, 0)", "y, y"])
def test_a_matrix_of_the_wrong_shape_is_refused(matrix):
    with pytest.raises(PropregError, match="contrast"):
        build_frame(f"y ~ C(g, cbind({matrix}))", DATA)
