"""The summary's content, and users' text in each of its formats."""

import csv
import io
import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import special
from statsmodels.iolib.summary import Summary

import propreg as pr
from propreg.families import FAMILIES
from propreg.report.escaping import csv_safe, latex_safe
from propreg.report.summary import number


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 120
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": np.arange(n) % 8, "w": 2.5})
    mu = special.expit(0.4 * frame.x + 0.4 * rng.normal(size=8)[frame.g])
    frame["y"] = rng.beta(20 * mu, 20 * (1 - mu))
    return frame.assign(s=rng.binomial(20, frame.y), ends=frame.y.mask(frame.g == 0, frame.index // 8 % 2 * 1.0))


def header(summary):
    return {row[j]: row[j + 1] for row in summary.tables[0].data for j in (0, 2)}


def rows(summary):
    return {row[0]: row[1:] for table in summary.tables[1:] for row in table.data[1:]}


def test_a_maximum_likelihood_summary(data):
    frame = data.assign(y=100 * data.y, x=data.x.mask(data.index < 3))
    options = {"weights": "w", "weight_type": "frequency", "bounds": (0, 100), "cov_type": "CR1", "groups": "g"}
    fit = pr.propreg("y ~ x | x", frame, "beta", **options)
    summary = fit.summary(alpha=0.1)
    assert isinstance(summary, Summary)
    expected = {"No. Observations:": "117", "Dropped (missing):": "3", "Sum of weights:": "292.5", "Link:": "logit"}
    expected |= {"Bounds:": "0 to 100", "Covariance Type:": "CR1", "No. Clusters:": "8", "Converged:": "yes"}
    assert expected.items() <= header(summary).items()
    assert float(header(summary)["BIC:"]) == pytest.approx(fit.bic, abs=1e-3)
    assert [table.title for table in summary.tables[1:]] == ["mu (logit link): y ~ x | x", "phi (log link)"]
    assert summary.tables[1].data[0] == ["", "coef", "std err", "z", "P>|z|", "[0.05", "0.95]"]
    figures = pd.concat([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(0.1)], axis=1)
    np.testing.assert_allclose(np.array([*rows(summary).values()], dtype=float), figures, atol=6e-4)
    assert max(map(len, str(fit).splitlines())) == 78
    assert pickle.loads(pickle.dumps(summary)).as_text() == summary.as_text()


def test_a_bayesian_summary_that_has_not_converged(data):
    with pytest.warns(pr.ConvergenceWarning):
        fit = pr.propreg("y ~ x + (1 + x || g)", data, draws=20, tune=50, seed=1, priors={"x": pr.priors.Normal(0, 3)})
    summary, text = fit.summary(), " ".join(str(fit).split())
    assert {"Chains:": "4", "Draws per chain:": "20", "Converged:": "NO"}.items() <= header(summary).items()
    assert summary.tables[-1].title == "Group effects: g (8 levels)"
    assert [row[0] for row in summary.tables[-1].data[1:]] == ["sd(Intercept|g)", "sd(x|g)"]
    assert rows(summary)["x"][-2:] == [f"{fit.estimate.rhat[1]:.3f}", f"{fit.estimate.ess[1]:.0f}"]
    assert "x ~ Normal(0, 3)" in text
    assert fit.convergence_message in text


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_shows_every_parameter_and_no_nan(data, name):
    family = FAMILIES[name]
    response = "cbind(s, 20 - s)" if family.support.counts else "ends" if family.masses else "y"
    fit = pr.propreg(f"{response} ~ x", data, name, method="ml")
    shown = rows(fit.summary())
    assert list(shown) == list(fit.params.index)
    assert [row[1] == "" for row in shown.values()] == fit.bse.isna().tolist()
    assert [row[3] == "" for row in shown.values()] == fit.pvalues.isna().tolist()
    assert all(note in " ".join(str(fit).split()) for note in fit.estimate.notes)
    assert not re.search(r"\bnan\b", str(fit))


def test_numbers_keep_their_digits_at_any_size():
    for value in np.outer([1, -1.2345678, 9.99999], 10.0 ** np.arange(-12, 13)).ravel():
        assert float(number(value)) == pytest.approx(value, rel=5e-3, abs=0)
        assert len(number(value)) <= 10
        assert float(number(value, abs(value) * 1e-8)) == pytest.approx(value, rel=1e-9, abs=0)
    assert [number(each) for each in (np.nan, -0.0, np.inf, 0.5)] == ["", "0", "inf", "0.5000"]


@pytest.fixture(scope="module")
def awkward(data):
    levels = ["!", "<script>alert(1)</script>", 'a,"b"\n=1+1\x1b[2J', r"\input{f} $5 & 10% #_^~"]
    frame = data.assign(**{"=2+5": data.y, "@<b>": data.x, "f": np.resize(levels, len(data))})
    return pr.propreg("`=2+5` ~ `@<b>` + f", frame, "beta", method="ml")


def test_names_stay_text_in_html(awkward):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(awkward._repr_html_())
    assert tags <= {"table", "caption", "tr", "th", "td", "p", "br"}
    assert "f[T.<script>alert(1)</script>]" in texts


def test_names_stay_text_in_csv_and_on_a_terminal(awkward):
    table = list(csv.reader(io.StringIO(awkward.summary().as_csv())))
    assert [len(row) for row in table if row and row[0].startswith("f[")] == [7, 7, 7]
    assert not [cell for row in table for cell in row if re.match(r"\s*([=+@]|-\D)", cell)]
    assert "\x1b" not in str(awkward)


def test_names_stay_text_in_latex(awkward):
    latex = awkward.summary().as_latex()
    assert r"\textbackslash{}input\{f\} \$5 \& 10\% \#\_\textasciicircum{}\textasciitilde{}" in latex
    assert not re.search(r"(?<!\\)[$%#_^~<>|]|\\input", latex)
    assert latex_safe("[a--b]") == "{[}a-{}-b{]}"


def test_csv_safe_stops_formulas_and_spares_numbers():
    for text in ("=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", " \n=1", "\r1", "-inf", "\uff1d1", "-1\n=2"):
        assert csv_safe(text) == f"'{text}"
    for text in ("", "-1.5", "-2e-07", "+.5", "a=b", "sex[T.male]"):
        assert csv_safe(text) == text
