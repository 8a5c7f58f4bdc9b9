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
from propreg.cli.reading import Source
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
            assert not out and err.startswith("propreg: error: ") and err.count("\n") == 1
        return err if status else out

    return run


def table_of(text):
    return pd.read_csv(io.StringIO(text), engine="pyarrow").pipe(lambda table: table.set_index(table.columns[0]))


def assert_fits(run, data, path, *options):
    found = table_of(run("fit", FORMULA, path, *ML, "--format", "csv", *options))["estimate"]
    assert found.to_dict() == pytest.approx(pr.propreg(FORMULA, data, "beta", method="ml").params.to_dict(), rel=1e-10)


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
    assert err.startswith("propreg: warning: The fit has not converged") and err.count("\n") == 1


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


def clean(data, **options):
    return data.to_csv(index=False, lineterminator="\n", **options)


FORMS = {
    "semicolons and decimal commas": lambda d: clean(d, sep=";", decimal=","),
    "semicolons": lambda d: clean(d, sep=";"),
    "tabs": lambda d: clean(d, sep="\t", decimal=","),
    "quoted decimal commas": lambda d: clean(d, decimal=","),
    "byte-order mark": lambda d: "\ufeff" + clean(d, quoting=csv.QUOTE_ALL),
    "Windows line ends": lambda d: clean(d).replace("\n", "\r\n"),
    "old Mac line ends": lambda d: clean(d).replace("\n", "\r"),
    "blank rows": lambda d: "\n,,,,\n" + clean(d).replace("\n", "\n\n , ,,,\n"),
    "trailing separators": lambda d: clean(d).replace("\n", ",\n"),
    "spaces": lambda d: clean(d, sep="|").replace("|", " | "),
    "labels that print alike": lambda d: clean(d).replace("ü", "u\u0308", 1).replace(" NSW", "\xa0NSW", 1),
    "row names": lambda d: d.to_csv(na_rep="NA"),
    "other gaps": lambda d: clean(d, na_rep="#N/A"),
    "all at once": lambda d: "\ufeff" + clean(d, sep=";", decimal=",").replace("\n", "\r\n;;;;\r\n"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_text_files_as_people_save_them_give_the_same_fit(run, data, form):
    Path("data.csv").write_bytes(form(data).encode())
    assert_fits(run, data, "data.csv")


@pytest.mark.parametrize(
    ("form", "remedy"),
    [
        (lambda text: text.encode("cp1252"), ["--encoding", "cp1252"]),
        (lambda text: text.encode("utf-16"), ["--encoding", "utf-16"]),
        (lambda text: f"Rowers\n\n{text}".encode(), ["--skip", "2"]),
        (lambda text: f"Rowers,,,,\n{text}".encode(), ["--skip", "1"]),
        (lambda text: f"{text}\nSource: AIS\n".encode(), ["--skip-footer", "1"]),
        (
            lambda text: f"{text}0.5,60,Total,None,1\n".encode().replace(b"0.5,60,Total", b"Total,,"),
            ["--skip-footer", "1"],
        ),
    ],
)
def test_a_message_names_the_option_that_reads_the_file(run, data, form, remedy):
    Path("data.csv").write_bytes(form(clean(data)))
    assert remedy[0] + " " in run("fit", FORMULA, "data.csv", status=2)
    assert_fits(run, data, "data.csv", *remedy)


def test_excel_parquet_and_rds_give_the_same_fit(run, data):
    data.to_excel("data.xlsx", index=False, startrow=2, startcol=1)
    data.set_index("club").to_parquet("data.parquet")
    for path in ("data.xlsx", "data.parquet"):
        assert_fits(run, data, path)
    with pd.ExcelWriter("notes.xlsx") as book:
        pd.DataFrame({"About": ["Rowers", "1991"]}).to_excel(book, sheet_name="notes")
        data.to_excel(book, sheet_name="all")
    assert_fits(run, data, "notes.xlsx")
    with pd.ExcelWriter("two.xlsx") as book:
        data.iloc[:9].to_excel(book, sheet_name="pilot")
        data.to_excel(book, sheet_name="all")
    assert "--sheet" in run("fit", FORMULA, "two.xlsx", status=2)
    assert_fits(run, data, "two.xlsx", "--sheet", "all")


def test_an_rds_file_keeps_gaps_and_the_order_of_levels():
    table = Source(str(Path(__file__).parent / "reference" / "saved" / "tibble.rds")).read(bool)
    assert table.isna().sum().to_dict() == dict.fromkeys(["y", "count", "flag", "text", "dose"], 1) | {"day": 0}
    assert table["count"].sum() == 7 and table["text"].dropna().tolist() == ["é", "NA", "b"]
    assert table["dose"].cat.ordered and table["dose"].cat.categories.tolist() == ["low", "high"]


@pytest.mark.parametrize("typo", ["Male", "male.", "\uff4dale"])
def test_labels_that_nearly_match_draw_a_warning(tmp_path, typo):
    (path := tmp_path / "data.csv").write_text(f"sex\nmale\nmale\n{typo}\n", "utf-8")
    with pytest.warns(pr.DataWarning, match=f"both 'male' and '{typo}'"):
        assert Source(str(path)).read(bool)["sex"].nunique() == 2


def test_ambiguous_numbers_are_not_guessed(tmp_path):
    def read(text, **options):
        (path := tmp_path / "data.csv").write_text(text)
        return Source(str(path), **options).read(lambda name: name == "x")["x"].tolist()

    for text in ["x;z\n1.234;1\n5;2\n", "x;z\n1,234;1\n5;2\n", "x;z\n1.234;0,5\n5;2\n", 'x,z\n"1,234",0.5\n5,2\n']:
        with pytest.raises(pr.PropregError, match=r"'x' has '1.234' on line 2.*--decimal"):
            read(text)
        assert read(text, decimal="." if "1.2" in text else ",") == [1.234, 5]
    assert read("x;z\n1,234;0,5\n5;2\n") == read("x,z\n1.234,1\n5,2\n") == [1.234, 5]
    assert read("x\nTRUE\nfalse\n") == [True, False]
    assert read("x\n12345678901234567\n12345678901234568\n") == ["12345678901234567", "12345678901234568"]
    assert read("x\nNA\nEU\n", na=["?"]) == ["NA", "EU"]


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
        (["predict", "rowers.csv"], "not a saved propreg fit"),
    ],
)
def test_a_mistake_ends_with_one_message(run, argv, cause):
    assert cause in run(*argv, status=2)
    assert os.listdir() == ["rowers.csv"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "y,x\n0.1,2\n0,2,3\n", "Line 3"),
        ("a.csv", 'y,x\n0.1,2\n0.2,"3\n0.3,4\n', "Line 3"),
        ("a.csv", "y,x\n0.1,2\ny,x\n0.2,3\n", "repeats the header"),
        ("a.csv", "y,x,x\n0.1,2,3\n", "2 columns named 'x'"),
        *[(f"a.{ending}", "y,x\n0.1,2\n", "cannot be read") for ending in ("xlsx", "parquet", "rds")],
    ],
)
def test_a_bad_file_ends_with_one_message(run, name, content, cause):
    Path(name).write_text(content)
    assert cause in run("fit", "y ~ x", name, status=2)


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
