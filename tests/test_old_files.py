"""A fit that the first release saved gives the answers that it gave then, whatever a new fit would give."""

import gzip
import json
import pickle
import runpy
from pathlib import Path

import pytest

import propreg as pr

FOLDER = Path(__file__).parent / "reference" / "saved" / "first_release"
EXPECTED = json.loads(gzip.decompress((FOLDER / "answers.json.gz").read_bytes()))
answers = runpy.run_path(str(FOLDER / "make.py"))["answers"]


def assert_as_it_was(fit, expected):
    assert list(fit.params.index) == expected["names"]
    assert fit.converged == expected["converged"]
    for name, found in answers(fit).items():
        # A prediction interval comes from a subset of the draws, and keeps its value up to that subset's noise.
        noise = 0.005 * (max(found) - min(found)) if name == "prediction_interval" else 1e-10
        assert found == pytest.approx(expected["answers"][name], rel=1e-7, abs=noise, nan_ok=True), name
    summary = " ".join(str(fit).split())
    for sentence in (*expected["priors"], *expected["notes"]):
        assert sentence in summary


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_file_gives_what_it_gave(name):
    assert_as_it_was(pr.load(FOLDER / f"{name}.propreg"), EXPECTED[name])


@pytest.mark.parametrize("name", ["outlier_ml", "ties_nuts", "groups_nuts", "weights_ml", "cluster_ml"])
def test_an_old_fit_keeps_its_answers_when_saved_again_and_pickled(name, tmp_path):
    pr.load(FOLDER / f"{name}.propreg").save(tmp_path / "again")
    assert_as_it_was(pickle.loads(pickle.dumps(pr.load(tmp_path / "again"))), EXPECTED[name])
