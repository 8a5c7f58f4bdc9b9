"""Messages and names as the R package shows them."""

import pytest

from propreg.bridges.r.names import Names
from propreg.bridges.r.wording import in_r_syntax


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("Pass bounds=(0, 100).", "Pass bounds = c(0, 100)."),
        ("Use family='ordvib' or 'ordbeta', or draws=10.", 'Use family = "ordvib" or "ordbeta", or draws = 10.'),
        ("Try population=True or 'typical'.", 'Try population = TRUE or "typical".'),
        (
            "`at` must be a dict of values, such as {'x': [1, 2]}.",
            "`at` must be a named list of values, such as list(x = c(1, 2)).",
        ),
        ("See plot('trace'), or use `aic`.", "See plot(fit, 'trace'), or use AIC()."),
    ],
)
def test_python_syntax_becomes_rs(python, r):
    assert in_r_syntax(python) == r


@pytest.mark.parametrize(
    "message", ["The levels are 'dose=None', 'True or False'.", "In I(g == 1): s(x, k = 3) fails."]
)
def test_the_users_text_stays(message):
    assert in_r_syntax(message) == message


def test_variables_are_named_as_the_user_wrote_them():
    names = Names([["`a::f(x)`", "a::f(x)"], ["C(g, cbind(`(unnamed 1)` = c(-1, 1)), 1)", "g"]])
    assert names.variables("`a::f(x)`:C(g, cbind(`(unnamed 1)` = c(-1, 1)), 1)(unnamed 1)") == "a::f(x):g"
