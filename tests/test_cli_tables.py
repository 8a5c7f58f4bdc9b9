"""The commands `means`, `contrasts` and `effects`, and the options that `predict` and `compare` share with Python."""

import io

import pandas as pd
import pytest
from brute_force import data, fitted
from numpy.testing import assert_allclose

import propreg as pr
from propreg.cli import main


@pytest.fixture
def run(tmp_path, capfd):
    def table(command, *options, fit=None):
        (fit or fitted("weighted", "ml")).save(path := tmp_path / "fit.propreg")
        status, printed = main([command, str(path), *options, "--format", "csv"]), capfd.readouterr()
        return printed.err if status else pd.read_csv(io.StringIO(printed.out))

    return table


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("means f --by x --at x=-1,2 --level 0.8", lambda fit: fit.means("f", "x", {"x": [-1, 2]}, level=0.8)),
        ("means f --average rows --type link", lambda fit: fit.means("f", type="link", average="rows")),
        (
            "contrasts f --scale odds_ratio --adjust tukey",
            lambda fit: fit.contrasts("f", None, "pairwise", "odds_ratio", "tukey"),
        ),
        ("contrasts f --compare reference --at f=c,a", lambda fit: fit.contrasts("f", at={"f": ["c", "a"]})),
        ("contrasts f --compare trend=-1,0,1", lambda fit: fit.contrasts("f", compare={"trend": [-1, 0, 1]})),
        ("effects", lambda fit: fit.marginal_effects()),
        ("effects x=0,2 f=pairwise o", lambda fit: fit.marginal_effects({"x": [0, 2], "f": "pairwise", "o": None})),
        ("predict --type quantile --q 0.1 --q 0.9", lambda fit: fit.predict(type="quantile", q=[0.1, 0.9])),
    ],
)
def test_commands_give_pythons_tables(run, line, call):
    found, expected = run(*line.split()), call(fitted("weighted", "ml"))
    assert_allclose(found.iloc[:, expected.index.nlevels :], expected)
    assert list(found.iloc[:, 0]) == list(expected.index.get_level_values(0))


def test_group_effects_are_chosen_by_flags(run):
    fit = fitted("grouped")
    for flag, population in {"--typical": "typical", "--population": True, "--own-effects": False}.items():
        assert_allclose(run("means", "f", flag, fit=fit).estimate, fit.means("f", population=population).estimate)
        assert_allclose(run("predict", flag, fit=fit)["mean"], fit.predict(population=population))


def test_a_variable_may_be_named_like_a_column(run):
    fit = pr.propreg("y ~ se", data().assign(se=data().f), "beta", method="ml")
    assert list(run("means", "se", fit=fit))[:3] == ["se_", "estimate", "se"]


def test_compare_takes_folds(run):
    found = run("compare", "--ic", "kfold", "--k", "3", "--seed", "2").value.item()
    assert found == pytest.approx(fitted("weighted", "ml").kfold(3, seed=2).value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("means f --at x", "NAME=VALUES"),
        ("means f --at x=low", "numbers"),
        ("means F", "'f'"),
        ("effects x=pairwise", "two or more"),
    ],
)
def test_mistakes_are_named(run, line, message):
    assert message in run(*line.split())
