import numpy as np
import pandas as pd
import pytest
from scipy import special

import propreg as pr
from propreg.families import FAMILIES

ROWERS = pr.load_dataset("ais").query("sport == 'Row'")
OUTLIERS = ROWERS.index[[15, 29]]
SHORT = {"draws": 100, "tune": 100, "chains": 1, "seed": 1}
UNCONVERGED = pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")


def by_ml(data=ROWERS, family="beta", **options):
    return pr.propreg("Bfat ~ LBM", data, family, method="ml", **{"bounds": (0, 100)} | options)


@UNCONVERGED
def test_dropping_the_two_rowers_gives_section_5_1():
    fit = pr.propreg("I(Bfat / 100) ~ LBM", ROWERS, priors="published", draws=2000, seed=1)
    result = fit.sensitivity(OUTLIERS, families=["vib", "beta"])
    assert result.table["curve_distance"].tolist() == pytest.approx([0.264, 0.906], abs=0.03)
    assert result.coefficients.loc[("beta", "dropped", "Intercept"), "shift"] == pytest.approx(0.839 - 0.098, abs=0.03)
    assert result.table["kl"].is_monotonic_increasing
    assert result.fits["vib", "original"] is fit


def test_each_change_equals_a_fit_to_data_changed_by_hand():
    data = ROWERS.assign(w=1 + np.arange(37) % 3, team=np.r_[np.arange(15) % 5, 5, 6 + np.arange(21) % 4])
    data.loc[data.index[2], "LBM"] = np.nan
    options = {"weights": "w", "cov_type": "cluster", "groups": "team", "link": "probit", "phi_formula": "~ sex"}
    fit, chosen = by_ml(data, **options), data.index.isin(OUTLIERS)
    lowered = 100 * special.expit(special.logit(data["Bfat"] / 100) + special.logit(0.2))
    cases = {
        "dropped": ({}, data[~chosen]),
        "delta=0.2": ({"delta": [0.2, 0.9]}, data.assign(Bfat=data["Bfat"].mask(chosen, lowered))),
        "replaced": ({"values": 50}, data.assign(Bfat=data["Bfat"].mask(chosen, 50))),
    }
    for change, (arguments, changed) in cases.items():
        expected = by_ml(changed, **options)
        for rows in (OUTLIERS, chosen, pd.Series(chosen, data.index).iloc[::-1]):
            result = fit.sensitivity(rows, families="beta", **arguments)
            np.testing.assert_allclose(result.fits["beta", change].params, expected.params, rtol=1e-5)
            np.testing.assert_allclose(result.fits["beta", change].bse, expected.bse, rtol=1e-4)
        moved = (expected.fittedvalues - fit.fittedvalues).drop(OUTLIERS).abs()
        assert result.table.loc[("beta", change), "max_change"] == pytest.approx(moved.max(), rel=1e-4)
    np.testing.assert_array_equal(fit.model.endog, data.dropna(subset="LBM")["Bfat"])


def test_values_go_to_the_rows_in_the_order_given():
    refit = by_ml().sensitivity(OUTLIERS[::-1], values=[30, 40], families="beta").fits["beta", "replaced"]
    assert refit.model.endog[[15, 29]].tolist() == [40, 30]


@UNCONVERGED
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_with_offsets_and_group_effects(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(40), "o": rng.normal(0, 0.1, 40), "g": np.arange(40) // 8})
    data["y"], data["s"] = special.expit(data["x"] + rng.normal(0, 0.3, 40)), rng.binomial(20, special.expit(data["x"]))
    if FAMILIES[family].masses:
        data.loc[[20, 30], "y"] = 0.0, 1.0
    response = "cbind(s, 20 - s)" if FAMILIES[family].support.counts else "y"
    fit = pr.propreg(f"{response} ~ x + offset(o) + (1 | g)", data, family, **SHORT)
    result = fit.sensitivity(range(8), families=family, variable="x")
    assert result.fits[family, "dropped"].nobs == 32
    assert 0 < result.table["curve_distance"].item() < 0.2
    assert 0 < result.table["max_change"].item() < 0.2


@UNCONVERGED
def test_rivals_keep_the_masses_and_say_what_they_leave_out(tmp_path):
    data = ROWERS.assign(y=(ROWERS["Bfat"] / 100).mask(np.arange(37) < 3, 0))
    priors = {"p": pr.priors.Beta(1, 9), "LBM": pr.priors.Normal(0, 1)}
    fit = pr.propreg("y ~ LBM", data, k_formula="~ sex", zero_formula="~ 1", priors=priors, **SHORT)
    result = fit.sensitivity(OUTLIERS, 0.9)
    assert result.table.index.get_level_values("family").tolist() == ["vib", "fb", "br", "beta"]
    assert "The beta family was fitted without the formula for k, the prior on p." in result.notes
    assert list(result.fits["beta", "delta=0.9"].params.index) == ["Intercept", "LBM", "phi", "zero_Intercept"]
    (refit := result.fits["beta", "delta=0.9"]).save(tmp_path / "refit")
    pd.testing.assert_series_equal(pr.load(tmp_path / "refit").predict(data[["LBM"]]), refit.fittedvalues)


def test_perturbed_counts_keep_their_trials():
    data = {"s": [5, 4, 6, 8, 3], "f": [5, 6, 4, 2, 7], "x": [1, 2, 3, 4, 5]}
    fit = pr.propreg("cbind(s, f) ~ x", data, "binomial", method="ml")
    assert fit.sensitivity(0, 0.9, families="binomial").fits["binomial", "delta=0.9"].model.endog[0].tolist() == [9, 1]


def test_unconverged_refits_give_one_warning():
    with pytest.warns(pr.ConvergenceWarning):
        fit = pr.propreg("I(Bfat / 100) ~ LBM", ROWERS, "beta", **SHORT | {"draws": 20})
    with pytest.warns(pr.ConvergenceWarning, match=r"br \(dropped\)") as caught:
        assert not fit.sensitivity(OUTLIERS, families="br").table["converged"].any()
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": [999]}, "999"),
        ({"rows": []}, "none of"),
        ({"rows": [True, False]}, "2 flags"),
        ({"rows": [OUTLIERS[0]] * 2}, "repeats"),
        ({"rows": ROWERS.index}, "every row"),
        ({"delta": 1}, "delta"),
        ({"values": [1, 2, 3]}, "values"),
        ({"values": 200}, "outside the bounds"),
        ({"families": ["bta"]}, "Unknown family"),
        ({"variable": "sex"}, "Unknown numeric covariate"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(pr.PropregError, match=message):
        by_ml().sensitivity(**{"rows": OUTLIERS} | arguments)


def test_an_unbounded_response_takes_values_and_no_delta():
    fit = by_ml(family="normal", bounds=None)
    with pytest.raises(pr.PropregError, match="`values`"):
        fit.sensitivity(OUTLIERS, 0.9)
    moved = fit.sensitivity(ROWERS.index[0], values=500).table["mean_change"]
    assert moved["stable"].item() < 0.05 * moved["normal"].item()


@UNCONVERGED
def test_a_family_without_phi_drops_the_second_part_and_reloads(tmp_path):
    data = ROWERS.assign(s=ROWERS["Bfat"].round())
    fit = pr.propreg("cbind(s, 100 - s) ~ LBM | sex", data, "betabinomial", method="ml")
    refit = fit.sensitivity(OUTLIERS, families="binomial").fits["binomial", "dropped"]
    direct = pr.propreg("cbind(s, 100 - s) ~ LBM", data.drop(OUTLIERS), "binomial", method="ml")
    refit.save(tmp_path / "refit")
    loaded = pr.load(tmp_path / "refit")
    assert loaded.model.formulas == direct.model.formulas
    np.testing.assert_allclose(loaded.predict(data[["LBM"]]), direct.predict(data), rtol=1e-6)


@UNCONVERGED
def test_the_curve_runs_along_a_variable_of_the_mean():
    data = ROWERS.assign(z=np.sin(np.arange(37)))
    fit = pr.propreg("I(Bfat / 100) ~ sex", data, k_formula="~ z", method="ml")
    assert "curve_distance" not in fit.sensitivity(OUTLIERS, families="beta").table
    assert fit.sensitivity(OUTLIERS, families="beta", variable="z").table["curve_distance"].isna().all()
    result = by_ml(data, phi_formula="~ z").sensitivity(OUTLIERS, families="beta")
    assert result.table["curve_distance"].item() == pr.robustness.curve_distance(*result.fits.values(), "LBM")


def test_flags_and_values_reach_the_rows_that_they_are_meant_for():
    fit, flags = by_ml(), pd.Series(ROWERS.index.isin(OUTLIERS), ROWERS.index, "boolean")
    flags.iloc[0] = pd.NA
    values = pd.Series([30, 40], OUTLIERS[::-1])
    refit = fit.sensitivity(flags, values=values, families="beta").fits["beta", "replaced"]
    assert refit.model.endog[[0, 15, 29]].tolist() == [ROWERS["Bfat"].iloc[0], 40, 30]
    with pytest.raises(pr.PropregError, match="202 flags"):
        fit.sensitivity(np.arange(202) == 15)


def test_a_small_move_shows_in_kl_although_the_fits_share_their_random_numbers():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 5)), columns=list("yabcd"))
    fit = pr.propreg("y ~ a + b + c + d", data, "normal", method="ml")
    result = fit.sensitivity([0, 1, 2], families="normal")
    (a, first), (b, second) = ((x.params[:5], x.cov_params().iloc[:5, :5]) for x in result.fits.values())
    ratio = np.linalg.solve(second, first)
    normal = (np.trace(ratio) + (a - b) @ np.linalg.solve(second, a - b) - 5 - np.linalg.slogdet(ratio)[1]) / 2
    assert normal > 0.05
    assert result.table["kl"].item() == pytest.approx(normal, rel=0.1)


def test_dropping_every_row_of_a_mass_leaves_the_mean_as_it_was():
    fit = by_ml(ROWERS.assign(Bfat=ROWERS["Bfat"].mask(ROWERS.index.isin(OUTLIERS), 0)), zero_formula="~ 1")
    result = fit.sensitivity(OUTLIERS, families="beta")
    assert result.fits["beta", "dropped"].params["zero_Intercept"] == -np.inf
    assert result.table["max_shift_sd"].item() < 1e-3


def test_a_refit_that_fails_is_named():
    fit = by_ml(ROWERS.assign(odd=ROWERS.index.isin(OUTLIERS)), phi_formula="~ odd")
    with pytest.raises(pr.PropregError, match=r"beta family cannot be fitted to the changed data \(dropped\)"):
        fit.sensitivity(OUTLIERS, families="beta")


def plots(levels=12, each=8):
    rng, size = np.random.default_rng(3), levels * each
    data = pd.DataFrame({"x": rng.uniform(size=size), "g": np.arange(size) % levels})
    mu = special.expit(np.sin(5 * data.x) + rng.normal(0, 0.5, levels)[data.g])
    return data.assign(y=rng.beta(40 * mu, 40 * (1 - mu)), g="g" + data.g.astype(str))


@pytest.mark.parametrize(("family", "law"), [("vib", None), ("beta", None), ("vib", "normal"), ("beta", "student")])
def test_refits_have_the_law_of_group_effects_that_the_call_would_give(family, law):
    data, options = plots(), {"method": "ml", "group_law": law}
    result = pr.propreg("y ~ x + (1 | g)", data, family, **options).sensitivity([0], families=["vib", "beta"])
    for name in ("vib", "beta"):
        direct = pr.propreg("y ~ x + (1 | g)", data.drop(0), name, **options)
        assert result.fits[name, "dropped"].llf == pytest.approx(direct.llf, abs=1e-4)


@pytest.mark.parametrize(("formula", "levels"), [("y ~ s(x)", 12), ("y ~ x + g", 200)])
def test_the_largest_shift_is_among_all_the_means_coefficients_and_no_others(formula, levels):
    result = pr.propreg(formula, plots(levels), "beta", method="ml").sensitivity([5], values=0.99, families=["beta"])
    assert result.table["max_shift_sd"].item() == result.coefficients["shift_sd"].drop("phi", level="term").abs().max()


@pytest.mark.parametrize("family", ["vib", "beta"])
def test_dropping_a_whole_level_equals_a_fit_without_it(family):
    data, formula = plots(), "y ~ x + (1 | g)"
    result = pr.propreg(formula, data, family, method="ml").sensitivity(data.g == "g4", families=[family])
    refit, direct = result.fits[family, "dropped"], pr.propreg(formula, data[data.g != "g4"], family, method="ml")
    pd.testing.assert_frame_equal(refit.random_effects["g"], direct.random_effects["g"], atol=1e-4)
    pd.testing.assert_series_equal(refit.predict(data[data.g == "g9"]), direct.predict(data[data.g == "g9"]), atol=1e-5)


def test_emptying_a_level_of_a_large_factor_is_refused():
    data = plots(200)
    with pytest.raises(pr.PropregError, match="no row with g = g4"):
        pr.propreg("y ~ x + g", data, "beta", method="ml").sensitivity(data.g == "g4")
