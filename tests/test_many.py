import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special

import propreg as pr
from propreg.workers import isolated, seed_for

ML = {"method": "ml", "n_jobs": 1}
# Too few draws to converge, so every fit warns.
SHORT = {"draws": 40, "tune": 40, "chains": 2, "seed": 3}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x = rng.random(120)
    mu = special.expit(x - 0.5)
    columns = {"x": x, "y": rng.beta(40 * mu, 40 * (1 - mu)), "site": np.tile(["b", "a", "c"], 40)}
    return pd.DataFrame(columns | {"year": np.repeat([1, 2], 60)}, index=np.arange(120) * 2)


def sampled(data, **options):
    with pytest.warns(pr.ConvergenceWarning, match="fits have not converged") as caught:
        many = pr.fit_many("y ~ x", data, "beta", by="site", **SHORT, **options)
    assert len(caught) == 1
    assert list(many.warnings) == list(many.fits)
    assert all([type(each) for each in found] == [pr.ConvergenceWarning] for found in many.warnings.values())
    return many


def test_each_group_gets_the_fit_of_its_own_rows_and_weights(data):
    weights, before = 1 + np.arange(120) % 4, data.copy()
    many = pr.fit_many("y ~ x", data, "beta", by="site", weights=weights, **ML)
    assert list(many.fits) == ["a", "b", "c"]
    assert not many.errors and not many.warnings
    for site, lines in many.table.groupby("site"):
        rows = (data["site"] == site).to_numpy()
        alone = pr.propreg("y ~ x", data[rows], "beta", method="ml", weights=weights[rows])
        assert lines["term"].tolist() == ["Intercept", "x", "phi"]
        expected = np.column_stack([alone.params, alone.bse, alone.conf_int()])
        np.testing.assert_allclose(lines[["estimate", "se", "lower", "upper"]], expected)
        assert many.fits[site].fittedvalues.index.equals(data.index[rows])
    pd.testing.assert_frame_equal(data, before)


def test_keys_hold_what_varies(data):
    formulas, sets = {"line": "y ~ x", "flat": "y ~ 1"}, {"all": data, "some": data.iloc[20:100]}
    many = pr.fit_many(formulas, sets, ["beta", "normal"], by="year", **ML)
    assert list(many.table.columns[:5]) == ["data", "year", "formula", "family", "term"]
    assert len(many.fits) == 16
    fit = many.fits["some", 2, "flat", "normal"]
    assert fit.params["Intercept"] == pytest.approx(data["y"].iloc[60:100].mean())
    assert list(pr.fit_many("y ~ x", [data, data], "beta", **ML).fits) == [0, 1]
    assert list(pr.fit_many("y ~ x", data, "beta", **ML).fits) == ["beta"]


def test_other_frames_a_dot_and_a_colliding_name(data):
    polars = pytest.importorskip("polars")
    expected = pr.fit_many("y ~ x", data, "beta", by="site", **ML).table["estimate"]
    columns = {"y": data["y"].tolist(), "x": data["x"].to_numpy(), "term": data["site"].tolist()}
    for frame in (columns, polars.DataFrame(columns), polars.DataFrame(columns).to_arrow()):
        many = pr.fit_many("y ~ .", frame, "beta", by="term", keep_fits=False, **ML)
        np.testing.assert_allclose(many.table["estimate"], expected)
        assert many.table["by_term"].unique().tolist() == ["a", "b", "c"]
        assert not many.fits


def test_a_failure_is_recorded_and_the_rest_go_on(data):
    spoilt = data.assign(y=data["y"].mask(data["site"] == "b", 7.0))
    with pytest.warns(pr.DataWarning, match="1 of 3 fits failed"):
        many = pr.fit_many("y ~ x", spoilt, "beta", by="site", **ML)
    assert list(many.fits) == many.table["site"].unique().tolist() == ["a", "c"]
    assert isinstance(many.errors["b"], pr.PropregError)
    assert "constant" in str(many.errors["b"])


def test_rows_with_no_group_are_counted(data):
    with pytest.warns(pr.DataWarning, match="40 rows have no value of site"):
        many = pr.fit_many("y ~ x", data.assign(site=data["site"].where(data["site"] != "a")), "beta", by="site", **ML)
    assert list(many.fits) == ["b", "c"]


def test_draws_depend_on_the_key_and_not_on_the_workers_or_the_other_fits(data):
    one, two = sampled(data, n_jobs=1), sampled(data, n_jobs=2)
    pd.testing.assert_frame_equal(one.table, two.table, check_exact=True)
    fewer = sampled(data[data["site"] != "a"], n_jobs=1)
    pd.testing.assert_frame_equal(two.fits["c"].draws, fewer.fits["c"].draws, check_exact=True)
    assert len({fit.options.seed for fit in one.fits.values()}) == 3
    assert seed_for(1, np.int64(2), "a") == seed_for(1, 2, "a") != seed_for(1, "2a")


def test_a_dask_cluster_gives_the_same_results(data):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        remote = sampled(data)
        assert all(client.run(lambda: "propreg.many" in __import__("sys").modules).values())
    pd.testing.assert_frame_equal(remote.table, sampled(data, n_jobs=1).table, check_exact=True)


def test_overlapping_threads_keep_their_own_warnings():
    filters, inside, may_leave, theirs = list(warnings.filters), threading.Event(), threading.Event(), []

    def other():
        with isolated() as caught:
            inside.set()
            may_leave.wait(10)
            warnings.warn("theirs", pr.DataWarning, stacklevel=1)
        theirs.extend(caught)

    with isolated() as mine:
        (thread := threading.Thread(target=other)).start()
        inside.wait(10)
        warnings.warn("mine", pr.DataWarning, stacklevel=1)
    may_leave.set()
    thread.join()
    assert [str(each) for each in mine + theirs] == ["mine", "theirs"]
    assert warnings.filters == filters


def test_the_bar_shows_on_request(data, capsys):
    pr.fit_many("y ~ x", data, "beta", by="site", **ML)
    assert capsys.readouterr().err == ""
    pr.fit_many("y ~ x", data, "beta", by="site", progress=True, **ML)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "sight"}, "Unknown column"),
        ({"family": ["beta", "vibe"]}, "Unknown family"),
        ({"family": ["beta", "beta"]}, "different"),
        ({"formula": []}, "at least one"),
        ({"formula": "y ~ z"}, "All 3 fits failed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"draw": 5}, "Did you mean 'draws'"),
        ({"seed": -1}, "seed"),
        ({"weights": [1, 2]}, "2 values"),
    ],
)
def test_a_mistake_in_the_call_is_raised(data, arguments, message):
    with pytest.raises(pr.PropregError, match=message):
        pr.fit_many(**{"formula": "y ~ x", "data": data, "family": "beta", "by": "site"} | ML | arguments)


@pytest.mark.parametrize(("formula", "others"), [("y ~ . - site", {}), ("y ~ x", {"phi_formula": "~ ."})])
def test_a_dot_in_any_formula_leaves_out_the_groups(data, formula, others):
    many = pr.fit_many(formula, data, "beta", by="site", **ML, **others)
    alone = pr.propreg(
        formula.removesuffix(" - site"), data.query("site == 'a'").drop(columns="site"), "beta", method="ml", **others
    )
    pd.testing.assert_series_equal(many.fits["a"].params, alone.params)


def test_by_takes_names_and_not_values(data):
    with pytest.raises(pr.PropregError, match="not a Series"):
        pr.fit_many("y ~ x", data, by=data["site"])
