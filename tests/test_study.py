import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propreg as pr
from propreg import robustness as rb
from propreg.robustness import replicate, simulation
from propreg.workers import seed_for

SMALL = {
    "replicates": 3,
    "deltas": [0.95],
    "scenarios": ["III"],
    "families": ["vib", "beta"],
    "draws": 400,
    "n_jobs": 1,
}
TINY = SMALL | {"families": ["beta"], "draws": 30, "chains": 1}
TIMES = ["seconds", "fit_seconds"]

# The third unit is written far past SQLite's cache, so that the file itself is half changed when the kill comes.
KILLED = f"""
import os, signal, sys
from propreg.robustness import store, study

add = store.Store.add

def dying(self, replicate, family, seconds, records):
    if replicate == 2:
        self._connection.executescript("PRAGMA cache_size = 1; BEGIN")
        add(self, replicate, family, seconds, records * 500)
        os.kill(os.getpid(), signal.SIGKILL)
    add(self, replicate, family, seconds, records)

store.Store.add = dying
study(sys.argv[1], **{TINY})
"""


@pytest.fixture(scope="module")
def small():
    return rb.study(**SMALL)


def test_vib_resists_what_drags_the_beta(small):
    means = small.table.query("scenario == 'III'").pivot(index="measure", columns="family", values="mean")
    for measure in ("kl", "curve_distance", "slope_abs_shift"):
        assert means.loc[measure, "vib"] < 0.5 * means.loc[measure, "beta"]
    assert means.loc["waic1", "vib"] < means.loc["waic1", "beta"]
    assert means.loc["own_covered", "vib"] > means.loc["own_covered", "beta"]
    assert small.convergence["fits"].to_dict() == {"vib": 6, "beta": 6}


def test_a_record_holds_what_the_public_tools_give(small):
    x, y = small.settings.baseline(1)
    clean, fit = (
        pr.propreg(
            "y ~ x", {"x": x, "y": each}, "beta", priors="published", draws=400, seed=seed_for(0, 1, "beta", *key)
        )
        for key, each in {("clean", 0.5): y, ("III", 0.95): rb.contaminate(x, y, "III", 0.95)}.items()
    )
    record = small.fits.query("replicate == 1 and family == 'beta' and scenario == 'III'").iloc[0]
    rows = np.argsort(x)[[0, 1, -2, -1]]
    interval = fit.predict(interval="prediction", level=0.9).iloc[rows]
    assert record["slope_shift"] == pytest.approx(fit.params["x"] - clean.params["x"])
    assert record["slope_upper"] == pytest.approx(fit.conf_int().loc["x", 1])
    assert record["waic1"] == pytest.approx(fit.waic(1).value)
    assert record["kl"] == pytest.approx(rb.kl_divergence(clean, fit), rel=0.05)
    assert record["residual"] == pytest.approx(fit.residuals("pearson").iloc[rows].abs().mean())
    assert record["new_width"] == pytest.approx((interval["upper"] - interval["lower"]).mean(), rel=0.1)


def test_the_table_averages_and_pairs_the_replicates(small):
    fits = small.fits.query("scenario == 'III'").pivot(index="replicate", columns="family")
    table = small.table.query("scenario == 'III' and family == 'beta'").set_index("measure")
    beta, gap = fits["dic", "beta"], fits["dic", "beta"] - fits["dic", "vib"]
    expected = [beta.mean(), beta.std() / 3**0.5, 3, gap.mean(), gap.std() / 3**0.5]
    assert table.loc["dic", ["mean", "se", "count", "diff", "diff_se"]].tolist() == pytest.approx(expected)
    ratios = fits["variance_x0.5", "beta"] / fits["variance_x0.5", "vib"]
    assert table.loc["variance_ratio_x0.5", "mean"] == pytest.approx(ratios.mean())


def test_files_and_figures(small, tmp_path):
    from matplotlib import pyplot

    paths = small.save(tmp_path / "out")
    assert sorted(paths) == sorted((tmp_path / "out").iterdir())
    assert sorted(int(path.name.split("-")[1]) for path in paths if path.suffix == ".png") == [5, 6, 7, 8, 10]
    np.testing.assert_allclose(pd.read_csv(paths[0])["mean"], small.table["mean"], rtol=1e-4)
    assert json.loads(paths[2].read_text())["fits"] == 12
    figure = small.plot("kl")
    drawn = figure.axes[0].lines[1].get_xydata()
    pyplot.close(figure)
    np.testing.assert_allclose(drawn, [[0.5, 0], [0.95, small.fits.query("family == 'beta' and kl > 0")["kl"].mean()]])
    with pytest.raises(pr.PropregError, match="Unknown kind of figure"):
        small.plot("waic")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_run_killed_in_mid_write_resumes_with_nothing_lost_or_repeated(tmp_path, monkeypatch):
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=Path(__file__).parents[1], check=False)
    assert killed.returncode == -9
    assert (tmp_path / "study.sqlite-journal").exists()
    whole, done = rb.study(**TINY), []
    monkeypatch.setattr(simulation, "run_unit", lambda *task: done.append(task[1:]) or replicate.run_unit(*task))
    resumed, again = rb.study(tmp_path, **TINY), rb.study(tmp_path, **TINY)
    assert done == [(2, "beta")]
    pd.testing.assert_frame_equal(resumed.fits.drop(columns=TIMES), whole.fits.drop(columns=TIMES), check_exact=True)
    assert again.elapsed == resumed.elapsed


def test_workers_change_nothing_and_warnings_are_recorded():
    one, two = rb.study(**TINY), rb.study(**TINY | {"n_jobs": 2})
    pd.testing.assert_frame_equal(one.table, two.table, check_exact=True)
    assert two.fits["warnings"].str.startswith("ConvergenceWarning").all()
    assert two.convergence.loc["beta", "share"] == 1


def test_a_folder_with_other_settings_or_a_foreign_file_is_refused(tmp_path):
    rb.study(tmp_path, **TINY)
    with pytest.raises(pr.PropregError, match=r"phi is 30\.0, not 50\.0"):
        rb.study(tmp_path, **TINY, phi=50)
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as connection:
        assert connection.execute("SELECT COUNT(*) FROM units").fetchone() == (3,)
    (tmp_path / "study.sqlite").write_text("my notes, which are no database")
    with pytest.raises(pr.PropregError, match="cannot use"):
        rb.study(tmp_path, **TINY)
    assert (tmp_path / "study.sqlite").read_text().startswith("my notes")


def test_a_failed_fit_is_recorded_and_left_out(monkeypatch):
    def fragile(*arguments, seed, **options):
        if seed == seed_for(0, 0, "beta", "clean", 0.5):
            raise FloatingPointError("overflow")
        return pr.propreg(*arguments, seed=seed, **options)

    monkeypatch.setattr(replicate, "propreg", fragile)
    with pytest.warns(pr.DataWarning, match="1 of the study's 6 fits failed.*FloatingPointError"):
        result = rb.study(**TINY)
    counts = result.table.query("scenario == 'III'").set_index("measure")["count"]
    assert (counts["kl"], counts["waic1"], result.convergence.loc["beta", "failed"]) == (2, 3, 1)


@pytest.mark.parametrize(
    "wrong",
    [
        {"replicates": 0},
        {"phi": -1},
        {"coefficients": [1]},
        {"deltas": [1.5]},
        {"deltas": [0.5]},
        {"scenarios": ["IV"]},
        {"families": ["stable"]},
        {"families": []},
        {"outliers": 100},
        {"seed": None},
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(wrong, tmp_path):
    with pytest.raises(pr.PropregError, match=next(iter(wrong))[:5]):
        rb.study(tmp_path / "new", **TINY | wrong)
    assert not (tmp_path / "new").exists()
