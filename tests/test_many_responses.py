"""`fit_many(responses=)`: each row of its table is that of the single fit."""

import io
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import propreg as pr
from propreg.cli import main
from propreg.many import screening
from propreg.many.single import fit_one

NUMBERS = ["estimate", "se", "lower", "upper", "pvalue"]


def sites(count, rows=60, seed=0, counts=False, missing=0.0, wild=0.0):
    """Covariates, responses and trials. Some cells are missing, and in every other response some are wild."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"case": rng.choice(["no", "yes"], rows), "age": rng.normal(50, 10, rows)})
    slopes = rng.normal(0, [[1.5], [0.3], [0.01]], (3, count))
    mu = special.expit(np.c_[np.ones(rows), data.case == "yes", data.age - 50] @ slopes)
    phi = np.exp(rng.uniform(3, 6, count))
    y = rng.beta(mu * phi, (1 - mu) * phi).clip(1e-9, 1 - 1e-9)
    y = np.where(rng.random(y.shape) < wild * (np.arange(count) % 2), rng.uniform(0.01, 0.99, y.shape), y)
    trials = rng.poisson(rng.choice([4, 40], count), y.shape) if counts else None
    y = np.where(rng.random(y.shape) < missing, np.nan, rng.binomial(trials, y) if counts else y)
    return data, pd.DataFrame(y, columns=[f"cg{j}" for j in range(count)]), trials


def assert_single_fits(many, formula, data, responses, trials=None, family=None, atol=1e-7, **options):
    for j, name in enumerate(responses):
        frame = data.assign(y=responses[name], n=0 if trials is None else trials[:, j])
        left = "y" if trials is None else "cbind(y, n - y)"
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                fit = pr.propreg(f"{left} {formula}", frame, family, method="ml", **options)
        except pr.PropregError:
            assert name in many.errors
            continue
        rows = many.table[many.table.response == name].set_index("term")
        assert list(rows.index) == list(fit.params.index)
        np.testing.assert_allclose(rows[NUMBERS], fit.tidy(), rtol=1e-4, atol=atol, err_msg=name)
        assert (set(rows.nobs), set(rows.converged)) == ({fit.nobs}, {fit.converged})
        assert list(map(type, many.warnings.get(name, ()))) == [each.category for each in caught]


@pytest.fixture
def alone(monkeypatch):
    """The columns that are left out of the stacks."""
    found, one_by_one = [], screening._one_by_one

    def recording(screen, columns, *others):
        found.extend(columns)
        return one_by_one(screen, columns, *others)

    monkeypatch.setattr(screening, "_one_by_one", recording)
    return found


@pytest.mark.parametrize(
    ("family", "counts", "formula", "options"),
    [
        ("beta", False, "~ case + age", {}),
        ("beta", False, "~ case + scale(age) + offset(age / 100) | case", {"link": "probit"}),
        (None, False, "~ case + age", {}),
        ("vib", False, "~ 0 + case", {"max_outliers": 0.05}),
        ("betabinomial", True, "~ case + age", {}),
        ("binomial", True, "~ case + age", {}),
        (None, True, "~ case + age", {}),
        ("beta", False, "~ case", {"weights": "age", "cov_type": "HC0"}),
    ],
)
def test_each_row_is_the_single_fit(family, counts, formula, options):
    data, responses, trials = sites(5 if "weights" in options else 40, counts=counts, missing=0.01, wild=0.08)
    data.loc[3, "age"] = np.nan if "weights" not in options else 0
    many = pr.fit_many(formula, data, family, responses=responses, trials=trials, n_jobs=1, **options)
    assert_single_fits(many, formula, data, responses, trials, family, **options)


def on_bounds(data, responses):
    responses.iloc[:9, ::2], responses.iloc[20:23, ::3] = 0.0, 1.0


def absent_from_a_group(data, responses):
    responses.loc[data.case == "yes", ::2], responses.loc[data.case == "no", ::3] = 0.0, 0.0


def with_a_code_for_missing(data, responses):
    data.loc[7, "age"], responses.iloc[7, ::3] = 9999, np.nan


def two_populations(data, responses):
    responses.iloc[:18] = np.random.default_rng(0).beta(900, 100, responses[:18].shape)
    responses.iloc[:, ::2] = responses.iloc[:, ::2].round(1).clip(0.1, 0.9)


def with_frequencies(data, responses):
    data["w"] = np.arange(len(data)) % 4


@pytest.mark.parametrize(
    ("change", "family", "counts", "options", "shows"),
    [
        (on_bounds, None, False, {}, lambda fit: fit.model.family.name == "ordvib"),
        (on_bounds, "ordbeta", False, {}, None),
        (absent_from_a_group, "betabinomial", True, {}, lambda fit: np.isinf(fit.params["case[T.yes]"])),
        (absent_from_a_group, None, True, {}, lambda fit: np.isinf(fit.params["Intercept"])),
        (with_a_code_for_missing, None, False, {}, lambda fit: fit.model.allowance.strays.remote),
        (two_populations, None, False, {}, lambda fit: fit.model.allowance.held),
        (two_populations, None, False, {"max_outliers": 0}, lambda fit: fit.model.allowance.held),
        (with_frequencies, None, False, {"weights": "w"}, None),
    ],
)
def test_stacks_take_a_single_fits_side_roads(change, family, counts, options, shows, alone):
    data, responses, trials = sites(18, counts=counts, missing=0.02, wild=0.05)
    change(data, responses)
    if family == "ordbeta":
        responses = responses.iloc[:, ::2]
    many = pr.fit_many("~ case + age", data, family, responses=responses, trials=trials, n_jobs=1, **options)
    assert len(alone) <= 3
    # A search that does not end at a maximum stops within its tolerance, which is 3e-5 standard errors.
    atol = 1e-4 if change is absent_from_a_group else 1e-7
    assert_single_fits(many, "~ case + age", data, responses, trials, family, atol, **options)
    stacked = responses.columns.delete(alone)
    assert shows is None or any(shows(many.fits[name]) for name in stacked)


def test_equal_responses_are_fitted_once_and_each_reported(monkeypatch):
    data, responses, _ = sites(6)
    responses[["cg0", "cg2"]], responses["cg4"], fitted = 0.5, responses.cg1, []
    monkeypatch.setattr(screening, "fit_one", lambda place, *others: fitted.append(place) or fit_one(place, *others))
    with pytest.warns(pr.DataWarning, match="2 of 6"):
        many = pr.fit_many("~ case", data, "beta", responses=responses, cov_type="HC0", n_jobs=1)
    assert (sorted(fitted), list(many.errors)) == ([0, 1, 3, 5], ["cg0", "cg2"])
    assert_single_fits(many, "~ case", data, responses, family="beta", cov_type="HC0")


@pytest.mark.parametrize("family", [None, "beta"])
def test_odd_responses_are_reported_or_fitted_as_alone(family):
    data, responses, _ = sites(12)
    responses["cg0"], responses["cg1"], responses["cg2"] = np.nan, 0.5, responses.cg2 + 1
    responses.loc[data.case == "yes", "cg3"] = np.nan
    responses.loc[:4, "cg4"], responses.loc[0, "cg5"], responses.loc[0, "cg6"] = 0.0, np.inf, 1 - 0.7 - 0.3
    responses["cg7"], responses["cg8"] = responses.cg7.round(1).clip(0.1, 0.9), special.expit(data.age / 50)
    responses.loc[3:, "cg9"] = np.nan
    with pytest.warns(pr.DataWarning, match="failed"):
        many = pr.fit_many("~ case + age", data, family, responses=responses, n_jobs=1)
    assert {"cg0", "cg1", "cg2", "cg3", "cg5", "cg8", "cg9"} <= set(many.errors)
    assert_single_fits(many, "~ case + age", data, responses, family=family)
    assert list(many.fits) == list(many.table.response.unique())


def test_qvalues_are_within_each_term_and_model():
    data, responses, _ = sites(20)
    table = pr.fit_many("~ age", data, "beta", responses=responses, by="case", n_jobs=1).table
    assert list(table.columns) == ["case", "response", "term", *NUMBERS, "qvalue", "nobs", "converged"]
    for _, rows in table.query("term != 'phi'").groupby(["case", "term"]):
        np.testing.assert_allclose(rows.qvalue, stats.false_discovery_control(rows.pvalue))
    assert table.query("term == 'phi'").qvalue.isna().all()


def test_a_fit_is_made_when_looked_up_unless_its_response_has_changed():
    data, responses, _ = sites(3)
    matrix = responses.to_numpy(copy=True)
    many = pr.fit_many("~ case", data, "beta", responses=matrix, n_jobs=1)
    np.testing.assert_allclose(many.fits[1].params, many.table.query("response == 1").estimate)
    matrix[0, 1] = 0.5
    with pytest.raises(pr.PropregError, match="changed"):
        many.fits[1]
    assert (len(many.fits), 2 in many.fits, 3 in many.fits) == (3, True, False)
    assert not pr.fit_many("~ case", data, "beta", responses=matrix, keep_fits=False, n_jobs=1).fits


def test_the_forms_of_the_matrices_agree(capsys):
    data, responses, trials = sites(4, counts=True)
    data["depth"] = trials.max(axis=1)
    expected = pr.fit_many("~ age", data, "binomial", responses=responses, trials="depth", progress=True).table
    assert "4/4" in capsys.readouterr().err
    for given, totals in [
        (list(responses), data.depth),
        (responses.astype("Int32"), np.tile(data.depth, (4, 1)).T),
        (responses.to_dict("list"), list(data.depth)),
    ]:
        many = pr.fit_many("~ age", data.join(responses), "binomial", responses=given, trials=totals)
        pd.testing.assert_frame_equal(many.table, expected)


def test_nuts_keeps_its_fits():
    data, responses, _ = sites(2)
    many = pr.fit_many("~ case", data, "beta", responses=responses, method="nuts", seed=1, n_jobs=1)
    np.testing.assert_array_equal(many.fits["cg1"].params, many.table.query("response == 'cg1'").estimate)
    assert many.table.query("term != 'phi'")[["probability", "qvalue"]].notna().all(axis=None)


def test_on_dask():
    distributed = pytest.importorskip("dask.distributed")
    data, responses, _ = sites(6)
    responses.loc[0, "cg0"] = 0.0
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = distributed.LocalCluster(protocol="tcp", processes=False, n_workers=1, **local)
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        many = pr.fit_many("~ case", data, responses=responses)
        assert cluster.workers[0].state.executed_count
    pd.testing.assert_frame_equal(many.table, pr.fit_many("~ case", data, responses=responses, n_jobs=1).table)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ age", lambda y: {"responses": y}, "no left side"),
        ("~ agee", lambda y: {"responses": y}, "agee"),
        ("~ age", lambda y: {"responses": y.T}, "transposing"),
        ("~ age", lambda y: {"responses": y.sample(frac=1, random_state=0)}, "another order"),
        ("~ age", lambda y: {"responses": y[::-1]}, "another order"),
        ("~ age", lambda y: {"responses": y.assign(id="a")}, "only numbers"),
        ("~ age", lambda y: {"responses": y[["cg0", "cg0"]]}, "several columns"),
        ("~ age", lambda y: {"responses": ["cg0"]}, "lacks"),
        ("~ age", lambda y: {"responses": 3}, "a frame or a matrix"),
        ("~ age", lambda y: {"responses": y, "trials": y[["cg0", "cg1"]]}, "has 2 columns"),
        ("~ age", lambda y: {"responses": y, "trials": y.iloc[:, ::-1]}, "another order"),
        ("~ age", lambda y: {"trials": y}, "goes with"),
    ],
)
def test_bad_calls_are_refused(formula, change, message):
    data, responses, _ = sites(3)
    with pytest.raises(pr.PropregError, match=message):
        pr.fit_many(formula, data, **change(responses))


@pytest.mark.parametrize("layout", ["by position", "by id", "transposed"])
def test_the_command_line(layout, tmp_path, capfd):
    data, responses, trials = sites(4, counts=True, missing=0.05)
    expected = pr.fit_many("~ case + age", data, "betabinomial", responses=responses, trials=trials).table
    ids = pd.Index([f"s{i}" for i in data.index], name="sample")
    data.set_axis(ids).to_csv(tmp_path / "data.csv")
    for name, matrix in {"y": responses.to_numpy(), "n": trials}.items():
        frame = pd.DataFrame(matrix, ids, responses.columns)
        written = {"by position": frame, "by id": frame[::-1], "transposed": frame[::-1].T.rename_axis("site")}[layout]
        written.to_csv(tmp_path / f"{name}.csv", index=layout != "by position")
    options = {"by position": [], "by id": ["--id", "sample"], "transposed": ["--id", "sample", "--transposed"]}[layout]
    files = [str(tmp_path / name) for name in ("data.csv", "y.csv", "n.csv")]
    assert main(["many", "~ case + age", *files[:2], "--trials", files[2], "--family", "betabinomial", *options]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(capfd.readouterr().out)), expected)


@pytest.mark.parametrize(("family", "counts"), [("beta", False), (None, False), ("betabinomial", True), (None, True)])
def test_usual_responses_are_fitted_in_stacks(family, counts, alone):
    data, responses, trials = sites(40, counts=counts, missing=0.01, wild=0.04)
    pr.fit_many("~ case + age", data, family, responses=responses, trials=trials, n_jobs=1)
    assert not alone
