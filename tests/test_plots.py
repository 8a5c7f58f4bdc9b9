import io

import matplotlib
import numpy as np
import pytest
from brute_force import CASES, data, fitted, quick
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr
from propreg.report.plots import KINDS

matplotlib.use("agg")


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("name", "method"), [case for case in CASES if case[1] == "nuts" or case[0] in ("ordbeta", "binomial", "stable")]
)
def test_every_kind_draws_on_the_given_axes(name, method):
    for kind in set(KINDS) - {"smooth"} - ({"trace", "prior"} if method == "ml" else set()):
        ax = Figure().subplots()
        assert fitted(name, method).plot(kind, ax=ax) is ax
        assert ax.get_xlabel() and ax.get_ylabel() and ax.has_data()
    assert not pyplot.get_fignums()


def test_the_fit_shows_the_curve_and_the_outliers_on_the_users_scale(rowers):
    fit = quick("Bfat ~ LBM", rowers, bounds=(0, 100))
    ax = fit.plot()
    pyplot.close(ax.figure)
    curve, dots, rings = ax.lines
    assert_allclose(curve.get_ydata(), fit.predict({"LBM": curve.get_xdata()}))
    assert_allclose(dots.get_xydata(), rowers[["LBM", "Bfat"]])
    assert_allclose(rings.get_xydata(), rowers[["LBM", "Bfat"]].iloc[[15, 29]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("LBM", "Bfat")


def test_the_means_and_contrasts_are_those_of_the_tables(ax):
    fit, options = fitted("vib", "ml"), {"variables": "f", "by": "x", "at": {"x": [0, 1]}}
    lines, table = fit.plot("means", ax, **options).lines, fit.means(**options)
    assert_allclose([line.get_ydata() for line in lines], table.estimate.to_numpy().reshape(2, 3))
    assert_allclose(np.array(ax.collections[1].get_segments())[:, :, 1], table[["lower", "upper"]][3:])
    assert legend(ax) == ["x = 0", "x = 1"] and len(fit.plot("means", Figure().subplots(), data=True).lines) == 2
    forest = fit.plot("contrasts", Figure().subplots(), scale="odds_ratio")
    assert_allclose(forest.lines[1].get_xdata(), fit.contrasts("f", scale="odds_ratio").estimate)
    assert forest.get_xscale() == "log" and forest.get_yticklabels()[0].get_text() == "b / a"


def test_centiles_are_the_predicted_quantiles_over_their_own_rows(ax):
    fit = fitted("vib", "ml")
    low, high, dots = fit.plot("centiles", ax, q=[0.03, 0.9], at={"f": "c"}).lines
    expected = fit.predict({"x": low.get_xdata(), "f": ["c"] * 80}, "quantile", q=[0.03, 0.9])
    assert_allclose(np.transpose([low.get_ydata(), high.get_ydata()]), expected)
    assert len(dots.get_xdata()) == (data().f == "c").sum() and [each.get_text() for each in ax.texts] == [
        "3rd",
        "90th",
    ]


def test_curves_overlay(rowers, ax):
    fits = {"all": quick("I(Bfat / 100) ~ LBM", rowers, method="ml")}
    fits["_some"] = quick("I(Bfat / 100) ~ LBM + sex", rowers[5:], "beta")
    assert pr.plot_curves(fits, ax=ax) is ax
    for line, fit in zip(ax.lines[1:], fits.values(), strict=False):
        assert_allclose(line.get_ydata(), fit.predict({"LBM": line.get_xdata(), "sex": ["female"] * 80}))
    assert legend(ax)[:2] == ["all", "_some"] and ax.get_xlabel() == "LBM\nat sex = female"


def test_the_envelope_is_that_of_normal_order_statistics(ax):
    band = fitted("vib").plot("qq", ax).collections[0].get_paths()[0].vertices
    least = band[band[:, 0] == band[:, 0].min(), 1]
    assert_allclose([least.min(), least.max()], special.ndtri(stats.beta.ppf([0.025, 0.975], 1, 90)), atol=0.12)


def test_intervals_are_those_of_predict(ax):
    segments = np.array(fitted("betabinomial").plot("intervals", ax, level=0.9).collections[0].get_segments())
    assert_allclose(segments[:, :, 1], fitted("betabinomial").predict(interval="prediction", level=0.9).iloc[:, 1:])


def test_the_predictive_check_counts_weights(ax):
    x, shares = fitted("weighted").plot("ppc", ax, n=3).lines[-1].get_data()
    assert_allclose(shares, np.average(data().y.to_numpy() <= x[:, None], axis=1, weights=data().w))


def test_names_are_plain_text():
    rows = data().rename(columns={"x": r"$\bad{$", "y": "$y^$"}).assign(f=lambda rows: "$_" + rows.f + "_$")
    rows.loc["r0", "$y^$"] = 0.9999
    fit = quick(r"`$y^$` ~ `$\\bad{$` + f", rows.rename(index="$^{}^$".format))
    axes = iter((figure := Figure()).subplots(4, 4).flat)
    for kind in set(KINDS) - {"smooth"}:
        fit.plot(kind, next(axes))
    fit.plot("fit", next(axes), x="f")
    pr.plot_curves({"$^^$": fit}, ax=next(axes))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    named = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert len(named) > 15 and not any(text.get_parse_math() for text in named)


@pytest.mark.parametrize("right", ["1", "f", "factor(w) * f", "I(x > 0)", "1 + (1 | g)", "(1 + x | g)", "1 | x"])
def test_formulas_without_a_plain_number(right, ax):
    fit = quick(f"nested ~ {right}", data(), "beta")
    assert fit.plot("fit", ax).has_data() and pr.plot_curves({"a": fit}, ax=Figure().subplots()).has_data()


def test_many_rows_show_some_intervals(ax):
    rows = data().iloc[np.arange(450) % 90]
    quick("cbind(s, n - s) ~ x", rows, "betabinomial", method="ml").plot("intervals", ax)
    assert "200 of the 450" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("traces", {}, "Did you mean 'trace'"),
        ("fit", {"colour": "red"}, "option of plot"),
        ("fit", {"x": "y"}, "in `x`"),
        ("fit", {"by": "x"}, "must be a factor"),
        ("qq", {"ax": 3}, "matplotlib Axes"),
        ("trace", {"parameters": ["phy"]}, "'phi'"),
    ],
)
def test_bad_calls_are_named_and_open_no_figure(kind, options, message):
    with pytest.raises(pr.PropregError, match=message):
        fitted("vib").plot(kind, **options)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("kind", ["fit", "qq", "intervals", "ppc", "trace"])
def test_the_legend_is_clear_of_a_title_and_of_the_axis(kind):
    ax = fitted("vib").plot(kind, Figure(layout="constrained").subplots())
    title = ax.set_title("A title as wide as the legend, or nearly so")
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert not any(box.overlaps(other.get_window_extent()) for other in (title, ax, ax.xaxis.label))
    assert box.y0 >= 0
