import csv
import inspect
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propreg as pr
from propreg.cli import arguments, main
from propreg.priors import Gamma, Normal

ROOT = Path(pr.__file__).parents[1]
FORMULA = "fat ~ lbm + club"
ML = ["--family", "beta", "--method", "ml"]


@pytest.fixture(scope="module")
def data():
    rowers = pr.load_dataset("ais").query("sport == 'Row'").reset_index()
    table = pd.DataFrame({"fat": (rowers["Bfat"] / 100).round(4), "lbm": rowers["LBM"], "sex": rowers["sex"]})
    table.loc[4, "lbm"] = np.nan
    return table.assign(club=np.resize(["Zürich; RC", "None", "Sydney, NSW"], 37), w=np.resize([1, 2], 37))


@pytest.fixture
def run(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data.to_csv("rowers.csv", index=False)

    def run(*argv, status=0):
        found = main(argv)
        out, err = capsys.readouterr()
        assert found == status, err
        if status:
            said = [line for line in err.splitlines() if not line.startswith("propreg: note: ")]
            assert not out and len(said) == 1 and said[0].startswith("propreg: error: ")
        return err if status else out

    return run


def table_of(text):
    return pd.read_csv(io.StringIO(text), engine="pyarrow").pipe(lambda table: table.set_index(table.columns[0]))


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "propreg", "--help"], cwd=ROOT, capture_output=True
    )
    modules = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0 and b"predict" in done.stdout
    assert "propreg.cli" in modules and not modules & {"numba", "pandas", "numpy", "scipy"}


def test_a_process_reads_standard_input_and_sets_its_status():
    command = [sys.executable, "-m", "propreg", "fit", "fat ~ lmb", "-"]
    done = subprocess.run(command, input=b"fat,lbm\n0.1,2\n", cwd=ROOT, capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"Did you mean 'lbm'" in done.stderr and b"Traceback" not in done.stderr


def test_every_argument_of_the_functions_is_an_option():
    for command, function, rest in [("fit", pr.propreg, ["f", "d"]), ("study", pr.robustness.study, ["folder"])]:
        missing = set(inspect.signature(function).parameters) - set(vars(arguments.parse([command, *rest])))
        assert missing <= {"formulas"}


def test_fit_prints_the_summary_and_saves(run, data):
    fit = pr.propreg("fat ~ lbm", data, "vib", method="ml")
    command = ["fit", "fat ~ lbm", "rowers.csv", "--family", "vib", "--method", "ml", "--seed", "1"]
    assert run(*command, "--save", "fit.propreg").strip() == str(fit).strip()
    assert pr.load("fit.propreg").params.equals(fit.params)
    assert run(*command, "-o", "fit.json", "--level", "0.5") == ""
    found = json.loads(Path("fit.json").read_text(), parse_constant=pytest.fail)
    assert (found["nobs"], found["missing"], found["aic"], found["converged"]) == (36, 1, fit.aic, True)
    assert [row["lower"] for row in found["parameters"]] == fit.conf_int(0.5)[0].tolist()
    assert found["parameters"][-1]["p"] is None


def test_the_models_options_reach_the_fit(run, data):
    options = ["--k-formula", "~ sex", "--bounds", "-1", "50", "--weights", "w", "--link", "probit", "--seed", "3"]
    options += ["--prior", "I(w == 1)[T.True]=normal(-0.1, sd=0.5)", "--prior", "phi = Gamma(2, 0.01)", "--chains", "2"]
    formula, priors = "I(100 * fat) ~ lbm + I(w == 1)", {"I(w == 1)[T.True]": Normal(-0.1, 0.5), "phi": Gamma(2, 0.01)}
    found = table_of(run("fit", formula, "rowers.csv", *options, "--format", "csv"))
    same = {"k_formula": "~ sex", "bounds": (-1, 50), "weights": "w", "link": "probit", "seed": 3, "chains": 2}
    assert found["estimate"].to_dict() == pr.propreg(formula, data, priors=priors, **same).params.to_dict()
    run("fit", "fat ~ lbm", "rowers.csv", "--family", "beta", "--priors", "published(g=0.01)", "--seed=1", "--save=f")
    assert pr.load("f").model.priors == pr.priors.published(0.01)


@pytest.mark.filterwarnings("default::propreg.ConvergenceWarning")
def test_a_warning_is_one_line_on_standard_error(run, capsys):
    assert main(["fit", "fat ~ lbm", "rowers.csv", "--draws", "10", "--seed", "1", "--format", "json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["converged"] is False
    warning, note = err.splitlines()
    assert warning.startswith("propreg: warning: The fit has not converged")
    assert note == "propreg: note: 1 of 37 rows are dropped: 1 with no value of lbm."


def test_predict_and_compare_give_the_functions_numbers(run, data):
    fits = {}
    for family in ("beta", "vib"):
        run("fit", "fat ~ lbm", "rowers.csv", "--family", family, "--method", "ml", "--save", f"{family}.propreg")
        fits[family] = pr.propreg("fat ~ lbm", data, family, method="ml")
    options = ["--interval", "prediction", "--level", "0.8", "--keep", "sex"]
    found = table_of(run("predict", "vib.propreg", "rowers.csv", *options))
    assert found.index.tolist() == list(range(1, 38)) and found.pop("sex").tolist() == data["sex"].tolist()
    np.testing.assert_array_equal(found, fits["vib"].predict(data, interval="prediction", level=0.8))
    fitted = table_of(run("predict", "vib.propreg", "--type", "quantile", "--q", "0.9"))["quantile"]
    assert 5 not in fitted.index and fitted.tolist() == fits["vib"].predict(type="quantile", q=0.9).tolist()
    found = table_of(run("compare", "beta.propreg", "vib.propreg", "--ic", "bic", "--format", "csv"))
    assert found["value"].to_dict() == pr.compare(fits, "bic")["value"].to_dict()


def test_labels_that_look_like_numbers_stay_labels_in_new_data(run, data):
    data.assign(site=np.resize(["01", "1", "X"], 37)).to_csv("sites.csv")
    run("fit", "fat ~ site", "sites.csv", *ML, "--save", "fit")
    Path("new.csv").write_text("site,id\n01,007\n1,008\n")
    rows = json.loads(run("predict", "fit", "new.csv", "--keep", "id", "--format", "json"))
    assert [row["id"] for row in rows] == ["007", "008"]
    assert [row["mean"] for row in rows] == pytest.approx(pr.load("fit").fittedvalues.iloc[:2].tolist())


def test_study_runs_resumes_and_refuses_other_settings(run):
    design = ["--replicates", "2", "--deltas", "0.9", "--scenarios", "III", "--families", "beta", "--n-jobs", "1"]
    found = pd.read_csv(io.StringIO(run("study", "results", *design, "--format", "csv")))
    same = pr.robustness.study(replicates=2, deltas=[0.9], scenarios=["III"], families=["beta"], n_jobs=1)
    np.testing.assert_allclose(found["mean"], same.table["mean"])
    assert "4 fits" in run("study", "results", *design)
    assert "other settings" in run("study", "results", *design, "--phi", "9", status=2)
    assert "would replace" in run("study", "results", *design, "-o", "results/study.sqlite", status=2)


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "required"),
        (["fit", "fat ~ lbm", "absent.csv"], "Cannot read absent.csv"),
        (["fit", "fat ~ lbm", "rowers.csv", "--family", "bta"], "'beta'"),
        (["fit", "fat ~ lbm", "rowers.csv", "--draws", "many"], "--draws"),
        (["fit", "fat ~ lbm", "rowers.csv", "--sigma-formula=~1"], "no formula for sigma"),
        (["fit", "fat ~ lbm", "rowers.csv", "--priors", "phi=Gamma(2)"], "Write Gamma(shape, rate)"),
        (["fit", "fat ~ lbm", "rowers.csv", "--priors", "phi=Gamma(exit, 1)"], "Cannot read the prior"),
        (["fit", "fat ~ lbm", "rowers.csv", "--priors", "phi=Gama(2, 1)"], "'Gamma'"),
        (["fit", "fat ~ lbm", "rowers.csv", "--priors", "published", "--priors", "p=Uniform"], "alone"),
        (["fit", "fat ~ lbm", "rowers.csv", "--save", "absent/fit"], "folder that exists"),
        (["fit", "fat ~ lbm", "rowers.csv", "--save", "out", "-o", "./out"], "would replace"),
        (["fit", "fat ~ lbm", "rowers.csv", "-o", "out.xlsx"], "not .xlsx"),
        (["fit", "fat ~ lbm", "rowers.csv", "--sep", "ab"], "one character"),
        (["fit", "fat ~ lbm", "rowers.csv", "--sheet", "a"], "--sheet has no meaning"),
        (["predict", "rowers.csv"], "not a saved propreg fit"),
    ],
)
def test_a_mistake_ends_with_one_message(run, argv, cause):
    assert cause in run(*argv, status=2)
    assert os.listdir() == ["rowers.csv"]


def test_an_input_is_never_overwritten(run):
    run("fit", "fat ~ lbm", "rowers.csv", *ML, "--save", "fit")
    os.link("rowers.csv", "alias.csv")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    for argv in (
        ["fit", "fat ~ lbm", "rowers.csv", "--save", "./rowers.csv"],
        ["fit", "fat ~ lbm", "rowers.csv", "-o", "alias.csv"],
        ["predict", "fit", "rowers.csv", "-o", "fit"],
        ["compare", "fit", "other", "-o", "fit"],
    ):
        assert "would replace" in run(*argv, status=2)
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_text_in_csv_cannot_run_as_a_formula(run, data):
    notes = ["=1+1", "+A1", "-A1", "@SUM(A1)", "a\r=1+1", "-1.5"]
    data.assign(**{"=x": data["w"], "@note": np.resize(notes, 37)}).to_parquet("odd.parquet")
    assert "'=x" in table_of(run("fit", "fat ~ `=x`", "odd.parquet", *ML, "--format", "csv", "--save", "=fit")).index
    rows = list(csv.reader(io.StringIO(run("predict", "=fit", "odd.parquet", "--keep", "@note"), newline="")))
    assert [row[1] for row in rows[:7]] == ["'@note", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "a\r=1+1", "-1.5"]
    pr.load("=fit").save("@fit")
    assert table_of(run("compare", "=fit", "@fit", "--format", "csv")).index.tolist() == ["'=fit", "'@fit"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [("fat ~ factor(plot)", {}), ("fat ~ lbm", {"cov_type": "cluster", "groups": "plot"})],
)
@pytest.mark.filterwarnings("default::propreg.DataWarning")
def test_labels_that_are_one_number_stay_apart(data, run, capsys, formula, options):
    plots = data.assign(plot=np.resize(["1.1", "1.10", "1.2", "2.1"], 37))
    plots.to_csv("plots.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert main(["fit", formula, "plots.csv", *ML, *flags, "--format", "csv"]) == 0
    out, err = capsys.readouterr()
    assert "both '1.1' and '1.10'" in err
    np.testing.assert_allclose(table_of(out)["se"], pr.propreg(formula, plots, "beta", method="ml", **options).bse)
    assert list(table_of(run("fit", "fat ~ plot", "plots.csv", *ML, "--format", "csv")).index)[1] == "plot"


def test_skipping_more_lines_than_there_are(run):
    assert "no rows" in run("fit", FORMULA, "rowers.csv", "--skip", "9" * 30, status=2)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("rows", [None, 5000])
def test_a_full_standard_output_ends_with_one_message(run, monkeypatch, rows):
    """A short output fails when it is flushed, and a long one when it is written."""
    run("fit", "fat ~ lbm", "rowers.csv", *ML, "--save", "fit")
    Path("new.csv").write_text("lbm\n" + "60\n" * (rows or 2))
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert "No space left" in run("predict", "fit", "new.csv", status=2)
