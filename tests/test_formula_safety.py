"""Any text gives a design or a PropregError, has no other effect, and is refused past the limits."""

import builtins
import json
import pickle
import random
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from propreg.errors import PropregError
from propreg.formula import Encoder, build_frame
from propreg.formula.calls import FUNCTIONS
from propreg.formula.limits import LIMITS

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "tests" / "reference" / "formulas"
DATA = pd.read_csv(FOLDER / "data.csv").assign(day=pd.date_range("2020-01-01", periods=30), empty=np.nan)
NEW = pd.read_csv(FOLDER / "newdata.csv").assign(day=pd.Timestamp("2020-01-01"), empty=np.nan)
VALID = (FOLDER / "composed.txt").read_text("utf-8").splitlines() + (FOLDER / "grouped.txt").read_text().splitlines()
ATOMS = [
    *("x", "x", "z", "w", "n", "xna", "g", "g", "h", "b", "grp", "day", "empty", "`lean mass`", ".", "pi", "T"),
    *("0", "1", "2", "3", "-1", "0.5", "1e308", "1e-320", "2L", "Inf", "NA", "NaN", "NULL", "TRUE", "FALSE"),
    *("'a'", "''", "c(0, 1)", "c('a', 'b')", "1:3", "contr.sum", "contr.treatment(3)", "poly(x, 2)", "factor(g)"),
    *("ordered(g)", "log(x)", "c(-Inf, 0, Inf)", "factor(NA)"),
]
SIGNS = [*"+++-*/:^|&<>~", "%in%", "%%", "%/%", "==", "||"]
PIECES = [*ATOMS, *SIGNS, *FUNCTIONS, *"()(),,=`'\"\\[]{}$@#;!\n\0é²٣\ud800", "::", "__import__", "lambda"]
# The functions with the most arguments have the most ways to go wrong.
CALLS = [name for name, function in FUNCTIONS.items() for _ in function.parameters]


def expression(rng, depth):
    choice = rng.random()
    if depth == 0 or choice < 0.25:
        return rng.choice(ATOMS)
    if choice < 0.5:
        shape = rng.choice(["{} {} {}", "({} {} {})", "I({} {} {})", "-{} {} {}", "{} {} !{}"])
        return shape.format(expression(rng, depth - 1), rng.choice(SIGNS), expression(rng, depth - 1))
    name = rng.choice(CALLS)
    arguments = [expression(rng, depth - 1) for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 2, 2, 3]))]
    tags = [tag for tag in FUNCTIONS[name].parameters[1:] if tag != "..." and rng.random() < 0.25]
    return f"{name}({', '.join(arguments + [f'{tag} = {rng.choice(ATOMS)}' for tag in tags])})"


def grammatical(rng):
    return rng.choice(["y ~ {}", "y ~ {}", "y ~ x * {}", "{} ~ x", "y ~ (1 | {})"]).format(expression(rng, 3))


def mutated(rng):
    tokens = re.findall(r"[\w.]+|.", rng.choice(VALID))
    words = [i for i, token in enumerate(tokens) if token[0].isalnum()]
    if rng.random() < 0.7:
        at = rng.choice(words)
        tokens[at] = rng.choice(CALLS if tokens[at + 1 : at + 2] == ["("] else ATOMS)
    else:
        tokens[rng.randrange(len(tokens))] = rng.choice(["", *PIECES])
    return "".join(tokens)


def soup(rng):
    return rng.choice(["", "y ~ ", "y ~ I("]) + "".join(rng.choices(PIECES, k=rng.randrange(7)))


@pytest.mark.filterwarnings("ignore::propreg.errors.DataWarning")
@pytest.mark.parametrize("make", [grammatical, mutated, soup])
def test_any_text_gives_a_design_or_our_error(make, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng, data, built = random.Random(make.__name__), DATA.copy(), 0
    for _ in range(4000):
        formula = make(rng)
        try:
            frame = build_frame(formula, data)
        except PropregError:
            continue
        built += 1
        encoder = Encoder.from_dict(json.loads(json.dumps(frame.encoder.to_dict(), allow_nan=False)))
        again = encoder.encode(frame.data)
        for name, design in frame.designs.items():
            assert np.isfinite(design.matrix).all(), formula
            assert design.matrix.shape == (len(frame.response), len(design.names)), formula
            assert np.array_equal(again.designs[name].matrix, design.matrix), formula
        try:
            new = encoder.encode(NEW)
        except PropregError:
            continue
        assert new.designs["mu"].names == frame.designs["mu"].names, formula
    assert built > 10
    assert data.equals(DATA)
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "term",
    [
        "I(__import__('pathlib').Path('made').touch())",
        "I(open('made', 'w'))",
        "{open('made', 'w')}",
        "eval('1')",
        "I(x.__class__)",
        "x.sum()",
        "os::system('x')",
        "`open('made', 'w')`",
        "C(g, open('made', 'w'))",
    ],
)
def test_python_is_out_of_reach(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PropregError):
        build_frame(f"y ~ {term}", DATA)
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("with_aliased_columns")
def test_no_name_or_level_is_ever_evaluated(monkeypatch):
    data = {"y": [0.1, 0.2, 0.3], "{name}": ["{0}", "{field.x}", "{0}"], "1/0": [1, 2, 4]}
    expected = ("Intercept", "{name}[T.{field.x}]", "1/0", "{name}[T.{field.x}]:1/0")
    assert build_frame("y ~ .^2", data).designs["mu"].names == expected
    with monkeypatch.context() as patch:
        for name in ("eval", "exec", "compile"):
            patch.setattr(builtins, name, None)
        frame = build_frame("y ~ (.)^2", data)
    assert pickle.loads(pickle.dumps(frame)).designs["mu"].names == expected


SUM = " + ".join(f"I(x^{i})" for i in range(40))
TOO_MUCH = {
    "characters": "x + " * 20_000 + "x",
    "brackets": "(" * 5000 + "x" + ")" * 5000,
    "signs": "-" * 5000 + "x",
    "powers": "I(" + "x^" * 5000 + "x)",
    "calls": "log(" * 5000 + "x" + ")" * 5000,
    "mixed nesting": "I(" + "(" * 50 + "x" + "^1:1%%1*1+1<1&1|1)" * 50 + ")",
    "interactions": f"({SUM})^40",
    "products": SUM.replace("+", "*"),
    "one interaction": SUM.replace("+", ":"),
    "degree": "poly(x, 1e9, raw = TRUE)",
    "several variables": "poly(x, z, w, n, x, z, degree = 30, raw = TRUE)",
    "knots": "bs(x, df = 1e9)",
    "spline degree": "bs(x, degree = 1e9)",
    "breaks": "cut(x, 1e9)",
    "range": "I(x %in% 1:1e12)",
    "sequence": "cut(x, seq(0, 1, by = 1e-300))",
    "constants": "I(x %in% c(" + "1:9999, " * 5000 + "1))",
    "columns": "factor(x):factor(z):factor(w):factor(y)",
    "groups": "(1 | x * z * w * n * g * h * b * grp)",
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_input_past_a_limit_is_refused_before_memory_is_taken(name):
    build_frame("y ~ g:h + bs(x)", DATA)
    tracemalloc.start()
    try:
        with pytest.raises(PropregError, match="the limit is"):
            build_frame("y ~ " + TOO_MUCH[name], DATA)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6


def test_too_many_cells_are_refused():
    rows = np.arange(300_000)
    with pytest.raises(PropregError, match=r"1,500,000,000 cells.*group effect"):
        build_frame("y ~ factor(g)", {"y": rows, "g": rows % 5000})


def test_real_use_is_far_inside_the_limits():
    data = {"y": [0.1, 0.2]} | {f"x{i}": np.array([i, 1.0]) for i in range(3000)}
    terms = " + ".join(list(data)[1:])
    assert build_frame(f"y ~ {terms} + I({terms})", data).designs["mu"].matrix[1].sum() == 6001
    assert len(build_frame("y ~ .^2", dict(list(data.items())[:101])).designs["mu"].names) == 5051
    nested = "ifelse(n == 0, 1, " * 50 + "n" + ")" * 50
    assert build_frame(f"y ~ {nested}", DATA).designs["mu"].matrix[:, 1].tolist() == DATA["n"].clip(1).tolist()
    labels = "cut(1, 0:1, labels = " * 50 + "'a'" + ")" * 50
    assert build_frame(f"y ~ I(g == {labels})", DATA).designs["mu"].matrix[:, 1].sum() == (DATA["g"] == "a").sum()


def test_the_manual_lists_every_function_and_limit():
    manual = (ROOT / "docs" / "formulas.md").read_text("utf-8")
    assert [name for name in FUNCTIONS if not re.search(rf"`{re.escape(name)}[`(]", manual)] == []
    assert [what for what, most in LIMITS.items() if f"| {what[0].upper()}{what[1:]} | {most:,} |" not in manual] == []
