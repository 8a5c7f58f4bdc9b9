from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from brute_force import MODELS, data, fitted, quick
from numpy.testing import assert_allclose

import propreg as pr
from propreg.assess import classical

REFERENCE = Path(__file__).parent / "reference" / "coda"
CHAINS, ANSWERS = (pd.read_csv(REFERENCE / f"{name}.csv") for name in ("chains", "answers"))


@pytest.mark.parametrize("coda", list(ANSWERS.itertuples()), ids=lambda row: f"{row.name}-{row.size}")
def test_classical_tests_match_coda(coda):
    chain = CHAINS[coda.name].to_numpy()[: coda.size]
    assert classical.geweke(chain) == pytest.approx(coda.z, rel=1e-8)
    p, discard, halfwidth = classical.heidelberger_welch(chain)
    assert_allclose([discard + 1, halfwidth], [coda.start, coda.halfwidth], rtol=1e-8)
    # coda cuts its series short, which shows in the smallest p-values.
    assert p == pytest.approx(coda.p, abs=1e-5 if coda.p > 1e-3 else 1e-3)
    burn, total, dependence = classical.raftery_lewis(chain)
    assert_allclose([burn, total], [coda.burn, coda.total], rtol=0)
    assert_allclose(dependence, coda.dependence, rtol=5e-3)


def test_a_converged_fit(rowers):
    fit = pr.propreg("I(Bfat / 100) ~ LBM", rowers, seed=1)
    found, phi = fit.diagnostics(), fit.draws["phi"].to_numpy().reshape(4, -1)
    expected = [array_stats.rhat(phi), array_stats.ess(phi), array_stats.ess(phi, method="tail", prob=(0.05, 0.95))]
    assert_allclose(found.table.loc["phi"][:4], [*expected, array_stats.mcse(phi)])
    assert found.chains.geweke_z["phi", 2] == classical.geweke(phi[2])
    assert abs(found.table.geweke_z["phi"]) == found.chains.geweke_z["phi"].abs().max()
    assert found.table.notna().all(axis=None) and found.chains.halfwidth_passed["phi"].any()
    assert found.converged and found.divergences == 0
    assert "have converged" in found.verdict and "no drift" in found.verdict and "ess_tail" in str(found)


def test_a_drifting_chain_is_named():
    fit = fitted("normal")
    thetas = fit.estimate.thetas.copy()
    thetas[0, :30, -1] += 0.5
    drifting = type(fit)(fit.model, fit.options, replace(fit.estimate, thetas=thetas, problems=("R-hat is high",)))
    verdict = drifting.diagnostics().verdict
    assert "not converged" in verdict and "drift in sigma" in verdict and "was not run" in verdict


def test_a_stuck_or_very_short_chain_gives_nan():
    still = np.ones(4000)
    assert np.isnan(
        [classical.geweke(still), *classical.heidelberger_welch(still), *classical.raftery_lewis(still)]
    ).all()
    assert "too short" in quick("y ~ x", data(), "beta", draws=8, chains=1).diagnostics().verdict


@pytest.mark.parametrize("name", MODELS)
def test_every_parameter_has_a_line(name):
    assert fitted(name).diagnostics().table.index.equals(fitted(name).params.index)


def test_ml_has_no_chains():
    with pytest.raises(pr.PropregError, match="needs posterior draws"):
        fitted("vib", "ml").diagnostics()
