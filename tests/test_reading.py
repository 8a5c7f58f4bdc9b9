"""Data files as people save them give the clean table, or a message that names the cause."""

import bz2
import csv
import gzip
import lzma
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import propreg as pr
from propreg.cli import main
from propreg.cli.needs import Needs
from propreg.cli.reading import Source

SAVED = Path(__file__).parent / "reference" / "saved"
FORMULA = "fat ~ lbm + club"
DATA = pd.DataFrame(
    {
        "lbm": [66.24, 57.92, 1056.5, 54.78, 56.31, np.nan, 62.96, 56.68, 62.39],
        "club": ["Zürich; RC", "None", "Sydney, NSW"] * 3,
        "fat": [0.177, 0.188, 0.198, 0.252, 0.181, 0.218, 0.223, 0.163, 0.164],
        "remark": ["", "", "late", "", "", "", "", "", ""],
    }
)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, formula=FORMULA, name="data.csv", bounds=None, **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Source(str(name), **options).read(Needs.of_formulas(formula, {}, bounds=bounds))


def assert_clean(table, expected=DATA):
    np.testing.assert_array_equal(table[["lbm", "fat"]], expected[["lbm", "fat"]])
    assert table["club"].tolist() == expected["club"].tolist()


def text(data=DATA, **options):
    return data.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def spelt(column, pattern, **options):
    return text(DATA.assign(**{column: DATA[column].map(pattern, na_action="ignore")}), **options)


def write_table(**options):
    return text(index=True, index_label=False, quoting=csv.QUOTE_NONNUMERIC, **options)


FORMS = {
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "byte-order mark": "\ufeff" + text(quoting=csv.QUOTE_ALL),
    "Windows line ends": text().replace("\n", "\r\n"),
    "old Mac line ends": text().replace("\n", "\r"),
    "blank rows": "\n,,,,\n" + text().replace("\n", "\n\n , ,,,\n"),
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separators under the header": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces": text(sep="|").replace("|", " | "),
    "labels that print alike": text().replace("ü", "u\u0308").replace("u\u0308", "ü", 2),
    "row names": text(index=True, na_rep="NA"),
    "other gaps": text(na_rep="#N/A"),
    **{name: text().encode(name) for name in ("cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "a title": "Rowers, 1991,,\n\n" + text(),
    "a title that names the columns": 'fat against lbm and club\n5" tall\n' + text(),
    "comments": "# fat, lbm\n" + text().replace("late\n", "late\n# second day\n"),
    "two rows of header": "Body,,,Other\n" + text(),
    "units": text().replace("remark\n", "remark\nkg,,share,\n"),
    "a source below": text() + "\nSource: AIS 1991\n",
    "Excel's sep line": "sep=:\n" + text(sep=":"),
    "NumPy's header": "# " + text(),
    "write.table": write_table(sep=" "),
    "write.table with tabs": write_table(sep="\t"),
    "write.table with commas": write_table(),
    "write.table without row names": text(sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "aligned, with spaces in labels and an empty cell": "Rowers\n" + DATA.to_string(index=False, na_rep=""),
    "aligned, with row names": DATA.to_string(),
    "short last cells": text().replace(",\n", "\n"),
    "short last cells between tabs": text(sep="\t").replace("\t\n", "\n"),
    "percent signs": spelt("fat", "{:.1%}".format),
    "percent signs in French": spelt("fat", lambda x: f"{100 * x:.1f}\xa0%".replace(".", ","), sep=";"),
    "thousands": spelt("lbm", "{:,}".format),
    "thousands in German": spelt("lbm", lambda x: f"{x:_}".replace(".", ",").replace("_", "."), sep=";", decimal=","),
    "another letter case": text(DATA.rename(columns=str.upper)),
    "all at once": ("Étude\r\n" + text(sep=";", decimal=",").replace("\n", "\r\n;;;;\r\n")).encode("cp1252"),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_text_as_people_save_it(content):
    assert_clean(read(content))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_text(module):
    ending = {gzip: "gz", bz2: "bz2", lzma: "xz"}[module]
    assert_clean(read(module.compress(text().encode()), name=f"data.csv.{ending}"))


def test_options_override_what_is_found(capsys):
    russian = DATA.assign(club=["Москва", "Омск", "Тверь"] * 3)
    read(text(russian).encode("cp1251"))
    assert "--encoding" in capsys.readouterr().err
    assert_clean(read(None, encoding="cp1251"), russian)
    assert_clean(read("1,a,0.5,\n" + text(sep=":") + "1:b:0.5\n", sep=":", skip=1, skip_footer=1))


WRITERS = {
    "data.xlsx": lambda name: DATA.to_excel(name, index=False, startrow=2, startcol=1),
    "data.csv.zip": lambda name: DATA.to_csv(name, index=False),
    "data.parquet": DATA.set_index("club").to_parquet,
    "data.feather": DATA.rename(columns=str.title).to_feather,
    "data.dta": lambda name: DATA.to_stata(name, version=118),
    "data.sav": lambda name: pyreadstat.write_sav(DATA, name),
    "data.xpt": lambda name: pyreadstat.write_xport(DATA.rename(columns=str.upper), name),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(name):
    WRITERS[name](name)
    assert_clean(read(None, name=name))


def test_the_sheet_is_the_one_that_names_the_columns():
    with pd.ExcelWriter("notes.xlsx") as book:
        pd.DataFrame({"Column": ["fat", "lbm", "club"]}).to_excel(book, sheet_name="notes")
        DATA.to_excel(book, sheet_name="all")
    assert_clean(read(None, name="notes.xlsx"))
    with pd.ExcelWriter("two.xlsx") as book:
        DATA.iloc[:4].to_excel(book, sheet_name="pilot")
        DATA.to_excel(book, sheet_name="all")
    with pytest.raises(pr.PropregError, match="--sheet"):
        read(None, name="two.xlsx")
    assert_clean(read(None, name="two.xlsx", sheet="all"))


def workbook(edit):
    DATA.to_excel("data.xlsx", index=False)
    book = openpyxl.load_workbook("data.xlsx")
    edit(book.active)
    book.save("data.xlsx")
    return "data.xlsx"


def test_percentages_follow_the_bounds_and_the_formula():
    def shown_as(pattern):
        return lambda sheet: [setattr(cell, "number_format", pattern) for cell in sheet["C"]]

    for content, name in ((FORMS["percent signs"], "data.csv"), (None, workbook(shown_as("0.0%")))):
        assert_clean(read(content, name=name))
        assert read(content, name=name, bounds=(0, 100))["fat"][1] == 17.7
        assert read(content, "I(fat / 100) ~ lbm", name)["fat"][1] == 17.7
    assert_clean(read(None, name=workbook(shown_as('0.0"%"')), bounds=(0, 100)))


def test_a_formula_with_no_stored_value_is_an_error_only_in_a_column_that_is_used():
    with pytest.raises(pr.PropregError, match=r"'lbm' has a formula with no stored value in row 3"):
        read(None, name=workbook(lambda sheet: sheet.cell(3, 1, "=1+1")))
    assert_clean(read(None, name=workbook(lambda sheet: sheet.cell(3, 4, "=1+1"))))


@pytest.mark.parametrize("name", ["data.sav", "data.dta"])
def test_value_labels_and_missing_codes(name):
    coded = pd.DataFrame({"y": [0, 1, 1, 0], "arm": [2, 1, 2, 9], "pain": [1, 3, 5, 2]}, dtype=object)
    labels = {"y": {0: "no", 1: "yes"}, "arm": {1: "placebo", 2: "drug"}, "pain": {1: "none", 5: "worst"}}
    if name.endswith("sav"):
        pyreadstat.write_sav(coded, name, variable_value_labels=labels, missing_ranges={"arm": [9]})
    else:
        coded.loc[3, "arm"] = "a"
        pyreadstat.write_dta(coded, name, variable_value_labels=labels, missing_user_values={"arm": ["a"]})
    with pytest.warns(pr.DataWarning, match="'pain' is read as numbers, among them 1 for 'none'"):
        table = read(None, "y ~ arm + pain", name)
    assert table["y"].tolist() == [0, 1, 1, 0] and table["pain"].tolist() == [1, 3, 5, 2]
    assert table["arm"].cat.categories.tolist() == ["placebo", "drug"]
    assert table["arm"].cat.codes.tolist() == [1, 0, 1, -1]
    assert read(None, "y ~ I(arm == 2) + log(pain)", name, na=["5"])[["arm", "pain"]].sum().tolist() == [5, 6]


def test_an_rds_file_keeps_gaps_and_the_order_of_levels():
    table = read(None, "y ~ .", SAVED / "tibble.rds")
    assert table.isna().sum().to_dict() == dict.fromkeys(["y", "count", "flag", "text", "dose"], 1) | {"day": 0}
    assert table["count"].sum() == 7 and table["text"].dropna().tolist() == ["é", "NA", "b"]
    assert table["dose"].cat.ordered and table["dose"].cat.categories.tolist() == ["low", "high"]


@pytest.mark.parametrize("name", ["survey.rds", "survey.RData"])
def test_rs_special_columns(name):
    """The files come from make_r_files.R."""
    table = read(None, "y ~ age + factor(sex) + scaled + big", SAVED / name)
    np.testing.assert_array_equal(table["age"], [31, np.nan, 45, np.nan, 52, 28])
    np.testing.assert_array_equal(table["big"].astype(float), [7, -3, np.nan, 2e9, 0, 1])
    np.testing.assert_allclose(table["scaled"], (np.arange(6) - 2.5) / np.sqrt(3.5))
    assert table["sex"].cat.categories.tolist() == ["male", "female"]
    assert table["answer"].tolist() == ["no", "<NA>", "yes"] * 2
    for column, cause in (("pair", "matrix"), ("words", "matrix"), ("items", "list")):
        with pytest.raises(pr.PropregError, match=f"'{column}' .*{cause}"):
            read(None, f"y ~ {column}", SAVED / name)


@pytest.mark.parametrize(
    ("factor", "from_lm"),
    [
        ("sum", [0.5, -0.25, -0.05]),
        ("helmert", [0.5, 0.1, 0.15]),
        ("last", [0.8, -0.55, -0.35]),
        ("own", [0.158333333, 0.091666667, 0.108333333]),
    ],
)
def test_a_factor_keeps_the_contrasts_that_it_has_in_r(factor, from_lm):
    fit = pr.propreg(f"y ~ {factor}", read(None, f"y ~ {factor}", SAVED / "survey.rds"), "normal", method="ml")
    np.testing.assert_allclose(fit.params[:3], from_lm, atol=1e-7)
    np.testing.assert_allclose(fit.predict({factor: ["h"]}), 0.8, atol=1e-7)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (text() + "1473.8,Total,0.5,\n", "line 11 ('Total')"),
        (text() + "Mean,,0.2,\nSD,,0.03,\n", "line 11 ('Mean'), line 12 ('SD')"),
        (text() + text(DATA.describe().reset_index(names="club")[["lbm", "club", "fat"]], header=False), "line 11"),
        (text() + "184,None,0.2,Average:\n", "line 11 ('Average:')"),
        (text().replace("late\n", "late\n99,Subtotal,0.5,\n"), "line 5 ('Subtotal')"),
        (text().replace("remark\n", "remark\n99,Grand Total,0.5,\n"), "line 2 ('Grand Total')"),
    ],
)
def test_summary_rows_are_left_out_by_name(content, named):
    with pytest.warns(pr.DataWarning, match="Left out") as caught:
        assert_clean(read(content))
    assert named in str(caught[0].message)


def test_rows_that_may_be_summaries_are_kept_and_named():
    for added in ("50,SD,0.2,\n", "50,Average,0.2,\n51,Average,0.3,\n", "50,Sydney Total,0.2,\n", "1473.8,,1.764,\n"):
        with pytest.warns(pr.DataWarning, match="line 11"):
            assert len(read(text() + added)) > len(DATA)
    assert len(read(text(DATA.assign(club=["SD", "ND", "N"] * 3)))) == len(DATA)
    pd.concat([DATA, pd.DataFrame({"club": ["Total"], "fat": [0.5]})]).to_parquet("data.parquet")
    with pytest.warns(pr.DataWarning, match="row 10"):
        assert_clean(read(None, name="data.parquet"))


@pytest.mark.parametrize("form", ["text", "csv", "json"])
def test_dropped_rows_are_counted_on_standard_error(form, capsys):
    Path("data.csv").write_text(text(DATA.assign(club=["NA", "EU", "SA", "EU", "SA", "EU", "SA", "EU", "SA"])))
    command = ["fit", FORMULA, "data.csv", "--family", "beta", "--method", "ml", "--format", form]
    assert main(command) == 0
    assert "2 of 9 rows are dropped: 1 with no value of lbm, 1 with no value of club" in capsys.readouterr().err
    assert main([*command[:1], "fat ~ club", *command[2:], "--na", ""]) == 0
    assert "dropped" not in capsys.readouterr().err


def test_a_name_in_another_case_is_taken_only_if_one_column_can_be_meant():
    assert list(read("Y,X,x\n0.1,1,2\n", "y ~ x")) == ["y", "X", "x"]
    assert list(read("y,Dose,DOSE,t\n0.1,1,2,3\n", "y ~ dose + I(y > T)")) == ["y", "Dose", "DOSE", "t"]


@pytest.mark.parametrize("typo", ["Male", "male.", "\uff4dale"])
def test_labels_that_nearly_match_draw_a_warning(typo):
    with pytest.warns(pr.DataWarning, match=f"both 'male' and '{typo}'"):
        assert read(f"sex\nmale\nmale\n{typo}\n", "y ~ sex")["sex"].nunique() == 2


def test_ambiguous_numbers_are_not_guessed():
    def x(content, **options):
        return read(content, "x ~ 1", **options)["x"].tolist()

    for content in ["x;z\n1.234;1\n5;2\n", "x;z\n1,234;1\n5;2\n", "x;z\n1.234;0,5\n5;2\n", 'x,z\n"1,234",0.5\n5,2\n']:
        with pytest.raises(pr.PropregError, match=r"'x' has '1.234' on line 2.*--decimal"):
            x(content)
        marks = ".," if "1.2" in content else ",."
        assert [x(content, decimal=mark) for mark in marks] == [[1.234, 5], [1234, 5]]
    assert x("x;z\n1,234;0,5\n5;2\n") == x("x,z\n1.234,1\n5,2\n") == [1.234, 5]
    assert x('x,z\n"1,234","9,876.5"\n5,2\n') == x("x;z\n1 234;1\n5;2\n") == [1234, 5]
    assert x("x\nTRUE\nfalse\n") == [True, False]
    assert x("x\n12345678901234567\n12345678901234568\n") == ["12345678901234567", "12345678901234568"]
    assert x("x\nNA\nEU\n", na=["?"]) == ["NA", "EU"]
    assert x("x\n5%\n0.5\n") == ["5%", "0.5"]
    assert x("x\n<0.01\n0.5\n") == ["<0.01", "0.5"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "y,x\n", "no rows"),
        ("a.csv", "y,x\n0.1,2\n0,2,3\n", "Line 3"),
        ("a.csv", "y,x\n1,0,2\n2,0,3\n", "Line 2 .* has 3 cells"),
        ("a.csv", 'y,x\n0.1,2\n0.2,"3\n0.3,4\n', "Line 3"),
        ("a.csv", "y,x\n0.1,2\ny,x\n0.2,3\n", "repeats the header"),
        ("a.csv", "0.1,2\ny,x\n0.2,3\n", "Line 1 .* looks like data"),
        ("a.csv", "y,x,x\n0.1,2,3\n", "2 columns named 'x'"),
        ("a.csv", "\0\1\2\0\0\3\4" * 9, "not text"),
        ("a.txt", "y z x\n0.1 22 3\n0.25 4\n0.125 5 6\n", "Line 3 .* do not line up"),
        ("a.txt", "y body fat x z\n0.1 22 3 4\n0.25 4 5 6\n", "Line 1 .* do not line up"),
        *[(f"a.{end}", "y,x\n0.1,2\n", "cannot be read") for end in ("xlsx", "parquet", "rds", "sav", "dta", "csv.gz")],
    ],
)
def test_a_bad_file_is_refused_for_its_real_cause(name, content, cause):
    with pytest.raises(pr.PropregError, match=cause):
        pr.propreg("y ~ x", read(content, "y ~ x", name))


def test_a_rare_level_is_not_taken_for_a_summary():
    with pytest.warns(pr.DataWarning, match="used, but may"):
        assert len(read(text().replace("late", "Average"))) == len(DATA)
    assert len(read("fat\n25%\n31%\n50%\n", "fat ~ 1")) == 3
    Path("new.csv").write_text("club,lbm\nGood,50\nAverage,60\n")
    assert len(Source("new.csv").read(Needs(["club", "lbm"], ["lbm"]))) == 2
