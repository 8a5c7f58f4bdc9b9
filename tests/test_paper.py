"""Tables 1 to 3 of Di Brisco, Migliorati and Ongaro (2020), under their priors."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import propreg as pr

TABLES = json.loads((Path(__file__).parent / "reference" / "paper" / "ais_tables.json").read_text())
# The flexible beta's long tails give a few divergences in 40,000 draws; the figures are the test here.
pytestmark = pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")


def refit(row, rowers):
    kept = rowers.drop(rowers.index[[number - 1 for number in row["drop_rowers"]]])
    options = {"priors": pr.priors.published(row["g"]), "k_formula": row.get("k_formula"), "target_accept": 0.95}
    return pr.propreg(row["formula"], kept, row["family"], draws=10_000, seed=1, **options)


@pytest.mark.parametrize("row", TABLES, ids=lambda row: f"{row['table']}-{row['family']}-{row['drop_rowers']}")
def test_posterior_means_and_waic(row, rowers):
    fit = refit(row, rowers)
    assert list(fit.params.index) == list(row["mean"])
    assert ((fit.params - pd.Series(row["mean"])).abs() / pd.Series(row["sd"])).max() < 0.15
    assert float(fit.waic(penalty=1)) == pytest.approx(row["waic1"], abs=0.5)
    assert float(fit.waic()) == pytest.approx(row["waic2"], abs=0.5)

    # The printed means have three decimals, and the Monte Carlo error of the paper's own, shorter run.
    printed = pd.Series(row["paper_mean"])
    assert ((fit.params - printed).abs() < 0.0005 + 0.15 * pd.Series(row["sd"]))[printed.index].all()
    # Table 2 is headed WAIC1 but holds the variance form, which is the noisier of the two.
    penalty, tolerance = (1, 0.3) if row["table"] == 1 else (2, 0.8)
    assert float(fit.waic(penalty=penalty)) == pytest.approx(row["paper_waic"], abs=tolerance)


@pytest.mark.parametrize(
    ("dropped", "phi", "k_male", "k_female"),
    [([], 382.570, 0.542, 0.425), ([30], 476.527, 0.525, 0.363), ([13, 16, 30], 467.640, 0.615, 0.593)],
)
def test_table_3(rowers, dropped, phi, k_male, k_female):
    (row,) = (row for row in TABLES if (row["table"], row["family"], row["drop_rowers"]) == (2, "vib", dropped))
    params = refit(row, rowers).params
    ks = special.expit(params["k_Intercept"] + np.array([0, params["k_female"]]))
    np.testing.assert_allclose(ks, [k_male, k_female], atol=0.02)
    assert params["phi"] == pytest.approx(phi, abs=0.15 * row["sd"]["phi"])
