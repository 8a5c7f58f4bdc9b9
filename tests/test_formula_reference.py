"""Designs against R's own, from tests/reference/formulas."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from propreg.formula import Encoder, build_frame

FOLDER = Path(__file__).parent / "reference" / "formulas"
DATA = pd.read_csv(FOLDER / "data.csv")
NEW = pd.read_csv(FOLDER / "newdata.csv")
BASIC = json.loads((FOLDER / "r_model_matrices.json").read_text("utf-8"))
COMPOSED = json.loads(gzip.decompress((FOLDER / "composed.json.gz").read_bytes()))


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["formula"] for case in cases])


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, np.array(theirs, dtype=float), rtol=1e-9, atol=1e-9)


@each(BASIC + COMPOSED["fixed"])
@pytest.mark.usefixtures("with_aliased_columns")
def test_rows_response_offset_and_columns_are_those_of_r(case):
    frame = build_frame(case["formula"], DATA)
    design = frame.designs["mu"]
    assert frame.rows.tolist() == case["rows"]
    assert frame.n_missing == len(DATA) - len(case["rows"])
    assert list(design.r_names) == case["columns"]
    assert design.matrix.flags.f_contiguous
    assert_close(design.matrix, case["matrix"])
    assert_close(frame.response.ravel("F"), case["response"])
    assert (design.offset is None) == (case["offset"] is None)
    if design.offset is not None:
        assert_close(design.offset, case["offset"])

    encoder = Encoder.from_dict(json.loads(json.dumps(frame.encoder.to_dict(), allow_nan=False)))
    assert encoder == frame.encoder
    # A few rows alone are encoded as they were among the rest, so nothing is estimated afresh.
    np.testing.assert_allclose(encoder.encode(frame.data.iloc[2:4]).designs["mu"].matrix, design.matrix[2:4], 0, 1e-13)
    np.testing.assert_array_equal(encoder.encode(frame.data).designs["mu"].matrix, design.matrix)
    if "new_matrix" in case:
        new, expected = encoder.encode(NEW), np.array(case["new_matrix"], dtype=float)
        assert new.rows.tolist() == np.flatnonzero(~np.isnan(expected).any(axis=1)).tolist()
        assert_close(new.designs["mu"].matrix, expected[new.rows])
        if case.get("new_offset"):
            assert_close(new.designs["mu"].offset, case["new_offset"])


@each(COMPOSED["grouped"])
def test_group_effects_are_those_of_lme4(case):
    frame = build_frame(case["formula"], DATA)
    groups = frame.designs["mu"].groups
    assert frame.rows.tolist() == case["rows"]
    assert sorted(list(group.r_columns) for group in groups) == sorted(case["columns"])
    assert sorted(len(group.levels) for group in groups) == sorted(case["counts"])
    assert_close(sum(g.values @ g.values.T * (g.index[:, None] == g.index) for g in groups), case["gram"])


def levels_of(column, formula="y ~ 0 + factor(v)"):
    names = build_frame(formula, {"y": np.zeros(len(column)), "v": column}).designs["mu"].r_names
    return [name.removeprefix("factor(v)") for name in names]


def test_text_sorts_as_in_r():
    assert levels_of(sorted(COMPOSED["sorted"])) == list(dict.fromkeys(COMPOSED["sorted"]))


def test_numbers_are_labelled_as_in_r():
    assert levels_of([float(each) for each in COMPOSED["numbers"]][::-1]) == COMPOSED["labels"]


def test_polynomial_contrasts_hold_up_to_their_limit():
    frame = build_frame("y ~ ordered(v)", {"y": np.zeros(20), "v": np.arange(20)})
    assert_close(frame.designs["mu"].matrix[:, 1:], COMPOSED["poly"])
