"""Frames as people bring them, names, group effects, weights, and new data."""

import datetime
import json
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from propreg.errors import DataWarning, PropregError
from propreg.formula import Encoder, build_frame

COLUMNS = {
    "y": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8],
    "x": [1.5, None, 0.5, 2.0, 4.0, 3.0, 2.5, 1.0],
    "n": [3, 1, 4, 1, None, 9, 2, 6],
    "g": ["B", "a", "a", "c", "B", None, "c", "B"],
    "b": [True, False, False, True, True, False, None, False],
}
EXPECTED = [[1, 1.5, 9, 1, 0, 1], [1, 0.5, 16, 0, 0, 0], [1, 2, 1, 0, 1, 1], [1, 1, 36, 1, 0, 0]]
FRAMES = {
    "lists": lambda: COLUMNS,
    "series": lambda: dict(pd.DataFrame(COLUMNS).items()),
    "numpy objects": lambda: {name: np.array(column) for name, column in COLUMNS.items()},
    "masked": lambda: COLUMNS | {"n": np.ma.masked_equal([3, 1, 4, 1, 0, 9, 2, 6], 0)},
    "decimals": lambda: COLUMNS | {"x": [None if x is None else Decimal(x) for x in COLUMNS["x"]]},
    "arrow decimals": lambda: pa.table(COLUMNS | {"x": [None if x is None else Decimal(x) for x in COLUMNS["x"]]}),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "narrow": lambda: pd.DataFrame(COLUMNS).astype({"x": "float16", "n": "Int8"}),
    "sparse": lambda: pd.DataFrame(COLUMNS).astype({"x": "Sparse[float]"}),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "arrow-backed": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda: pd.DataFrame(COLUMNS).astype({"g": pd.CategoricalDtype(["unused", "a", "B", "c"])}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars with NaN": lambda: pl.DataFrame(COLUMNS).with_columns(pl.col("x").fill_null(np.nan)),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"g": pl.Enum(["a", "unused", "B", "c"])}),
    "polars series": lambda: pl.DataFrame(COLUMNS).to_dict(),
    "arrow": lambda: pa.table(COLUMNS),
    "arrow chunks": lambda: pa.concat_tables([pa.table(COLUMNS)[:3], pa.table(COLUMNS)[3:]]),
    "arrow views": lambda: pa.table(COLUMNS | {"g": pa.array(COLUMNS["g"], pa.string_view())}),
    "arrow arrays": lambda: {name: pa.array(column) for name, column in COLUMNS.items()},
    "arrow dictionary": lambda: pa.table(COLUMNS | {"g": pa.array(pd.Categorical(COLUMNS["g"], ["a", "B", "c"]))}),
}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.uniform(size=24),
            "x": rng.normal(size=24),
            "w": rng.uniform(1, 2, size=24),
            "g": list("abc") * 8,
            "h": list("uuuvvv") * 4,
            "site": [10, 2] * 12,
            "b": rng.uniform(size=24) < 0.5,
        },
        index=[f"r{i}" for i in range(24)],
    )


def names(formula, data):
    return build_frame(formula, data).designs["mu"].names


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.usefixtures("with_aliased_columns")
def test_every_kind_of_frame_gives_one_design(kind):
    frame = build_frame("y ~ x + I(n^2) + g + b", FRAMES[kind]())
    design = frame.designs["mu"]
    assert design.names == ("Intercept", "x", "I(n^2)", "g[T.B]", "g[T.c]", "b[T.True]")
    assert_array_equal(design.matrix, EXPECTED)
    assert frame.rows.tolist() == frame.index.tolist() == [0, 2, 3, 7]
    assert frame.n_missing == 4
    assert [dtype.name for dtype in frame.data.dtypes] == ["float64"] * 3 + ["category", "bool"]
    for other in FRAMES.values():
        assert_array_equal(frame.encoder.encode(other()).designs["mu"].matrix, EXPECTED)


def test_categoricals_keep_their_order():
    labels, y = ["mid", "high", "low", "mid"], [0.1, 0.2, 0.3, 0.4]
    order = ["low", "mid", "high"]
    assert names("y ~ g", {"y": y, "g": pd.Categorical(labels, order)})[1:] == ("g[T.mid]", "g[T.high]")
    assert names("y ~ g", {"y": y, "g": pd.Categorical(labels, order, ordered=True)})[1:] == ("g[.L]", "g[.Q]")
    frame = pl.DataFrame({"y": y, "g": labels})
    assert names("y ~ g", frame.cast({"g": pl.Enum(order)}))[1:] == ("g[T.mid]", "g[T.high]")
    assert names("y ~ g", frame.cast({"g": pl.Categorical}))[1:] == ("g[T.low]", "g[T.mid]")


def test_numeric_categories_match_numbers_in_new_data():
    encoder = build_frame("y ~ g", {"y": [0.1, 0.2, 0.3], "g": pd.Categorical([100000, 2, 2])}).encoder
    design = encoder.encode({"g": [2.0, 1e5]}).designs["mu"]
    assert design.names[1] == "g[T.100000]"
    assert design.matrix[:, 1].tolist() == [0, 1]


@pytest.mark.parametrize("index", [[7, 7, 1, 1, 0, 0, 7, 7], pd.MultiIndex.from_product([list("ab"), range(4)])])
def test_any_index_is_kept(index):
    data = pd.DataFrame(COLUMNS, index=index)
    frame = build_frame("y ~ x + g", data)
    assert frame.index.equals(data.index[[0, 2, 3, 4, 6, 7]])
    assert frame.data.index.equals(frame.index)
    assert frame.encoder.encode(data).index.equals(data.index)


def test_names_follow_statsmodels(data):
    data = data.rename(columns={"w": "lean mass"}).assign(Intercept=data["w"] ** 2)
    design = build_frame("y ~ x:g + poly(x,2) + `lean mass` + factor(site) + C(h, contr.sum) + Intercept", data)
    assert design.designs["mu"].names == (
        *("Intercept", "poly(x, 2)[1]", "poly(x, 2)[2]", "lean mass", "factor(site)[T.10]", "C(h, contr.sum)[S.u]"),
        *("`Intercept`", "x:g[a]", "x:g[b]", "x:g[c]"),
    )
    assert design.designs["mu"].terms["poly(x, 2)"] == slice(1, 3)
    assert design.designs["mu"].terms["x:g"] == slice(7, 10)
    assert names("y ~ 0 + b", data) == ("b[False]", "b[True]")
    assert build_frame("y ~ 0", data).designs["mu"].matrix.shape == (24, 0)


def test_a_column_comes_before_a_constant_of_its_name():
    frame = build_frame("y ~ 0 + I(T * pi)", {"y": [0.1, 0.2], "T": [2, 3]})
    assert frame.encoder.variables == {"mu": ("T",)}
    assert frame.encoder.encode({"T": [5], "pi": [3]}).designs["mu"].matrix.item() == 5 * np.pi


def test_all_formulas_drop_their_rows_together(data):
    data.loc["r1", "w"] = data.loc["r5", "h"] = None
    frame = build_frame("y ~ x | w + offset(x)", data, {"k": "h", "p": "~ 1"})
    assert list(frame.designs) == ["mu", "phi", "k", "p"]
    assert {len(design.matrix) for design in frame.designs.values()} == {22}
    assert frame.designs["phi"].names == ("Intercept", "w")
    assert_array_equal(frame.designs["phi"].offset, data["x"].drop(["r1", "r5"]))
    assert frame.designs["mu"].offset is None


def test_the_encoder_knows_the_role_of_each_column(data):
    formula = "cbind(y, 1 - y) ~ relevel(factor(g), 'c') + factor(site) + offset(log(w)) + (x | h) | b"
    encoder = build_frame(formula, data).encoder
    assert encoder.variables == {"mu": ("g", "site", "x", "w"), "phi": ("b",)}
    assert (encoder.grouping_variables, encoder.response_variables) == (("h",), ("y",))
    assert encoder.offset_variables == ("w",)
    assert encoder.levels == {"g": ("c", "a", "b"), "site": (2.0, 10.0), "b": (False, True), "h": ("u", "v")}
    assert "site" not in build_frame("y ~ factor(site) + x:site", data).encoder.levels
    assert_array_equal(encoder.response({"y": [0.25, None]}), [[0.25, 0.75], [np.nan, np.nan]])


def test_the_frame_is_independent_of_the_users_and_holds_only_what_is_used(data):
    arrays = {name: column.to_numpy(copy=True) for name, column in data.items()} | {"h": pd.Categorical(data["h"])}
    before = pickle.dumps(arrays)
    frame = build_frame("y ~ . - g - site + log(w) - w + offset(x)", arrays, weights="w")
    assert pickle.dumps(arrays) == before
    assert list(frame.data) == ["y", "x", "h", "b", "w"]
    snapshot = pickle.dumps(frame)
    for column in arrays.values():
        column[:] = column[0]
    assert pickle.dumps(frame) == snapshot


def test_data_and_encoder_survive_storage(data):
    data = data.assign(
        day=pd.date_range("2020-01-01", periods=2).repeat(12),
        rank=pd.Categorical(data["g"], ["c", "none", "b", "a"], ordered=True),
        maybe=pd.array([True, False, None] * 8),
        id=2**60 + np.arange(24) % 3,
    )
    data.loc["r0", "x"] = np.nan
    formula = "y ~ cut(x, c(-Inf, 0, Inf)) + rank + as.numeric(rank) + is.na(maybe) + I(g < 'b') + (1 | day/id)"
    frame = pickle.loads(pickle.dumps(build_frame(formula, data)))
    encoder = Encoder.from_dict(json.loads(json.dumps(frame.encoder.to_dict(), allow_nan=False)))
    assert encoder == frame.encoder
    table = pa.Table.from_pandas(frame.data)
    for stored in (table, table.to_pandas()):
        again, first = encoder.encode(stored).designs["mu"], frame.designs["mu"]
        assert_array_equal(again.matrix, first.matrix)
        assert_array_equal(again.groups[1].index, first.groups[1].index)
        assert again.groups[1].levels == first.groups[1].levels
    assert first.groups[0].levels == ("2020-01-01", "2020-01-02")
    assert len(first.groups[1].levels) == 6
    with pytest.raises(PropregError, match="damaged"):
        Encoder.from_dict({"formula": "y ~ x"})


@pytest.mark.parametrize("wrap", [list, pa.array, lambda ids: pd.array(ids, dtype="Int64")])
def test_long_identifiers_stay_distinct_beside_missing_cells(wrap):
    frame = build_frame("y ~ (1 | id)", {"y": [0.1] * 4, "id": wrap([2**60, 2**60 + 1, None, 2**60])})
    assert frame.designs["mu"].groups[0].levels == (str(2**60), str(2**60 + 1))
    assert frame.encoder.encode({"id": np.array([2**60 + 1])}).designs["mu"].groups[0].index.tolist() == [1]


def test_removed_columns_may_hold_anything(data):
    data = data[["y", "x"]].assign(notes=[[1]] * 24, day=datetime.date(2020, 1, 1), same="a")
    frame = build_frame("y ~ . - notes - day - same", data)
    assert frame.encoder.encode({"x": [2.0]}).designs["mu"].matrix.tolist() == [[1, 2]]


def test_group_terms(data):
    design = build_frame("y ~ x + (1 + x || g) + (1 | h/site) + (0 + w | h)", data).designs["mu"]
    assert design.names == ("Intercept", "x")
    assert [(each.name, each.columns, each.correlated) for each in design.groups] == [
        ("g", ("Intercept", "x"), False),
        ("h", ("Intercept",), True),
        ("h:site", ("Intercept",), True),
        ("h", ("w",), True),
    ]
    nested = design.groups[2]
    assert nested.levels == ("u:2", "u:10", "v:2", "v:10")
    assert [nested.levels[i] for i in nested.index] == [f"{h}:{s}" for h, s in zip(data.h, data.site, strict=True)]
    assert_array_equal(design.groups[0].values, design.matrix)
    assert nested.index.dtype == np.int64


def test_groups_whose_labels_run_together_stay_apart():
    data = {"y": [0.1, 0.2], "a": ["p:q", "p"], "b": ["r", "q:r"]}
    frame = build_frame("y ~ (1 | a:b)", data)
    assert frame.designs["mu"].groups[0].index.tolist() == [1, 0]
    assert frame.encoder.encode(data).designs["mu"].groups[0].index.tolist() == [1, 0]


def test_new_groups_follow_the_fitted_ones(data):
    encoder = build_frame("y ~ 1", data, {"phi": "~ (x | g)"}).encoder
    encoded = encoder.encode({"x": [1, 2, 3, 4], "g": ["c", "A", None, "a"]})
    (group,) = encoded.designs["phi"].groups
    assert (group.levels, group.index.tolist(), encoded.rows.tolist()) == (("a", "b", "c", "A"), [2, 3, 0], [0, 1, 3])
    (group,) = encoder.encode({"x": [1, 2]}, groups=False).designs["phi"].groups
    assert (group.levels, group.index.tolist(), group.values.tolist()) == (("a", "b", "c"), [0, 0], [[1, 1], [1, 2]])


def test_a_huge_crossing_costs_rows_not_levels():
    ids = np.arange(20_000)
    (group,) = build_frame("y ~ (1 | a:b)", {"y": ids, "a": ids, "b": ids[::-1]}).designs["mu"].groups
    assert_array_equal(group.index, ids)


def test_rows_of_weight_zero_go_before_the_levels_are_fixed(data):
    data.loc[["r0", "r1"], "x"] = np.inf, np.nan
    weights = np.where(data["g"] == "a", 0, 2)
    frame = build_frame("y ~ g + x", data, weights=weights, clusters="site")
    assert frame.designs["mu"].names == ("Intercept", "g[T.c]", "x")
    assert (frame.n_missing, frame.weights.tolist()) == (1, [2.0] * 15)
    assert_array_equal(frame.clusters, data["site"].iloc[frame.rows] == 10)
    assert frame.encoder.levels == {"g": ("b", "c")}


@pytest.mark.parametrize("new", [{"x": [], "g": []}, {"x": [None], "g": [None]}, pl.DataFrame({"x": [1], "g": [None]})])
def test_new_data_may_have_no_complete_row(data, new):
    encoded = build_frame("y ~ ns(x, 3) * g + poly(x, 2) + bs(x) + (x | g)", data).encoder.encode(new)
    assert encoded.designs["mu"].matrix.shape == (0, 17)
    assert len(encoded.index) == len(new["x"])


def test_summaries_and_nested_transformations_keep_their_fitted_state(data):
    encoder = build_frame("y ~ 0 + I(x - mean(x)) + I(scale(x)^2) + as.numeric(factor(g))", data).encoder
    centred = 3 - data["x"].mean()
    found = encoder.encode({"x": [3], "g": ["c"]}).designs["mu"].matrix
    np.testing.assert_allclose(found, [[centred, centred**2 / data["x"].var(), 3]])


@pytest.mark.parametrize(("shift", "unit"), [(2000, 1), (0, 1e150), (0, 1e-150)])
def test_poly_and_scale_do_not_depend_on_units(data, shift, unit):
    formula = "y ~ poly(x, 5) + scale(x)"
    moved = build_frame(formula, data.assign(x=data["x"] * unit + shift)).designs["mu"].matrix
    np.testing.assert_allclose(moved, build_frame(formula, data).designs["mu"].matrix, atol=1e-10)


def test_a_long_column_is_encoded_like_a_short_one():
    data = pd.DataFrame({"y": 0.5, "x": np.random.default_rng(2).normal(size=9000)})
    frame = build_frame("y ~ bs(x, df = 5) + ns(x, df = 3)", data)
    assert_array_equal(frame.encoder.encode(data[::100]).designs["mu"].matrix, frame.designs["mu"].matrix[::100])


def test_contrasts_on_a_factor_that_loses_a_level_are_kept_with_a_warning(data):
    data.loc[data["g"] == "b", "x"] = np.nan
    with pytest.warns(DataWarning, match="where R would fall back"):
        design = build_frame("y ~ C(g, contr.sum) + x", data).designs["mu"]
    assert design.matrix[:2, 1].tolist() == [1, -1]


@pytest.mark.parametrize("cells", [["1", "2", "3"], ["0.5", "1", "2"], ["0", "1-5", ">5"], ["1", "2", "3+"]])
def test_a_few_repeated_numeric_labels_are_a_factor(data, cells):
    assert len(names("y ~ v", data.assign(v=cells * 8))) == 3


def test_numbers_as_text_serve_where_the_user_says_what_they_are(data):
    data["v"] = [str(i) for i in range(24)]
    assert len(names("y ~ factor(v) + (1 | v)", data)) == 24
    assert_array_equal(build_frame("y ~ as.numeric(v)", data).designs["mu"].matrix[:, 1], range(24))


@pytest.mark.parametrize("missing", [False, True])
def test_peak_memory_is_about_one_design(missing):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.uniform(size=100_000)} | {f"x{i}": rng.integers(9, size=100_000) for i in range(19)})
    data.loc[0, "y"] = np.nan if missing else 0.5
    build_frame("y ~ .", data[:9])
    tracemalloc.start()
    try:
        size = build_frame("y ~ .", data).designs["mu"].matrix.nbytes
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.3 * size


BAD_FORMULAS = {
    "y ~ X + g": "Unknown column of data 'X'. Did you mean 'x'",
    "y ~ np.log(x)": "Unknown function 'np.log'.*log1p.*xor",
    "y ~ log(x)": r"log\(x\) is not a number \(NaN\) in rows r",
    "y ~ I(sqrt(x) > 1)": "not a number",
    "y ~ scale(log(x))": "not a number",
    "y ~ ns(sqrt(x), 2)": "not a number",
    "y ~ ifelse(x < 1, log(x), 0)": "not a number",
    "y ~ I(w - mean(log(x), na.rm = TRUE))": "not a number",
    "y ~ log(site - 2)": r"log\(site - 2\) is infinite in rows r1, r3, r5, r7, r9 and 7 more",
    "y ~ scale(log(site - 2))": "infinite in rows r1",
    "y ~ offset(1 / (site - 2))": "infinite in rows r1",
    "y ~ I(x * 1e200):I(w * 1e200)": "overflows",
    "y ~ ifelse(x > 99, 1, NA)": "No rows are left.*missing in 24",
    "y ~ I(x > 99)": "only one level, 'FALSE'",
    "y ~ (1 | I(x > 99))": "only one level",
    "y ~ (1 | g) + (x | g)": "Intercept varies by g in two",
    "y ~ (1 | g:h) + (1 | h:g)": "in two group effects",
    "y ~ x * (1 | g)": "can only be added",
    "y ~ (0 | g)": "needs an intercept or slopes",
    "y ~ (1 | 1)": "needs a grouping",
    "y ~ x - offset(w)": "can only be added",
    "y ~ stats::offset(w)": "R would fit a slope",
    "y ~ offset(g)": "one number for each row",
    "g ~ x": "response g must be numbers",
    "cbind(y, x, w) ~ 1": "3 columns",
    "y ~ y + x": "also among the terms",
    "~ x": "needs a response",
    "y ~ x | w | g": "at most two parts",
    "y ~ x / 2": r"inside I\(\)",
    "y ~ 1 * x": "no variable to cross",
    "y ~ x^0.5": r"write I\(",
    "y ~ x w": "Cannot read 'w' at character 7",
    "y ~ log(x": "ends too soon",
    "y ~ d$x": "without its data frame",
    "y ~ I(x<-1)": "put a space",
    "y ~ I(0 < x < 1)": "Join two comparisons",
    "y ~ I(b && b)": "write &",
    "y ~ I(g == c('a', 'b'))": "use %in%",
    "y ~ I(g * 2)": "g is text",
    "y ~ I(factor(g) < 'b')": "ordered factor",
    "y ~ ifelse(b, factor(g), 0)": "codes",
    "y ~ I(3)": "is a constant",
    "y ~ as.numeric(g)": "'a' in rows r0.*not a number",
    "y ~ poly(site, 2)": "more than 2 distinct values",
    "y ~ poly(x, dgree = 2)": "'dgree' is unknown",
    "y ~ scale(x * 0)": "constant",
    "y ~ ns(x, knots = 50)": "strictly between",
    "y ~ bs(x, df = 2)": "at least 3",
    "y ~ cut(x, c(0, 0, 1))": "not distinct",
    "y ~ relevel(factor(site), ref = 10)": "in quotes",
    "y ~ C(g, Treatment('b'))": "contr.treatment",
    "y ~ ordered(x)": "24 levels under polynomial contrasts",
}


@pytest.mark.parametrize("formula", BAD_FORMULAS)
def test_a_bad_formula_is_explained(data, formula):
    with pytest.raises(PropregError, match=BAD_FORMULAS[formula]):
        build_frame(formula, data)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{i},5" for i in range(24)], "row r0 holds '0,5'"),
        ([f"{i}%" for i in range(24)], "row r0 holds '0%'"),
        ([f"${i},000.50" for i in range(24)], "row r0"),
        ([f"{i}.5 kg" for i in range(24)], "row r0"),
        ([str(i / 7) for i in range(24)], "factor of 24 levels"),
        ([*np.arange(23) / 7, "n/a"], "row r23 holds 'n/a'"),
        (["1", "2", "3", "n/a"] * 6, "row r3 holds 'n/a'"),
        (["1", "2", "3"] * 7 + ["1", "2", "e"], "row r23 holds 'e'"),
        (pd.date_range("2020-01-01", periods=24), "2020-01-01"),
        (np.arange(24) * 1j, "cannot use as numbers"),
        ([[i] for i in range(24)], "cannot use as numbers"),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ v", "y ~ log(v)", "y ~ I(v > 3)", "y ~ (v | g)", "v ~ x", "y ~ ."])
def test_a_column_that_is_not_what_it_seems_is_named_with_its_cell(data, cells, message, formula):
    with pytest.raises(PropregError, match=f"Column 'v'.*{message}"):
        build_frame(formula, data.assign(v=cells))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"data": d.to_numpy()}, "not ndarray"),
        (lambda d: {"data": None}, "not NoneType"),
        (lambda d: {"data": pl.from_pandas(d).lazy()}, "collected"),
        (lambda d: {"data": d[:0]}, "no rows"),
        (lambda d: {"data": d[["y", "x", "x"]]}, "2 columns named 'x'"),
        (lambda d: {"data": pa.table([[0.5], [1], [2]], names=["y", "x", "x"])}, "duplicate"),
        (lambda d: {"data": {"y": [0.1, 0.2], "x": [1]}}, "'y' has 2, 'x' has 1"),
        (lambda d: {"data": {"y": [0.1], "x": 1}}, "Column 'x' must be a list"),
        (lambda d: {"data": {"y": [0.1], "x": np.ones((1, 2))}}, "shape"),
        (lambda d: {"formula": None}, "formula must be text"),
        (lambda d: {"others": {"k": 0.5}}, "k_formula must be text"),
        (lambda d: {"others": {"k": "y ~ x"}}, "one right side"),
        (lambda d: {"formula": "y ~ x | w", "others": {"phi": "~ 1"}}, "phi has two formulas"),
        (lambda d: {"weights": "x"}, "negative in rows"),
        (lambda d: {"weights": "g"}, "must be numbers"),
        (lambda d: {"weights": "W"}, "Did you mean 'w'"),
        (lambda d: {"weights": [1, 2]}, "2 values, but the data have 24 rows"),
        (lambda d: {"weights": 2}, "for each row"),
        (lambda d: {"weights": [np.inf] + [1] * 23}, "infinite in row r0"),
        (lambda d: {"weights": [None] + [1] * 23}, "missing or infinite in row r0"),
        (lambda d: {"weights": np.zeros(24)}, "no rows are left"),
        (lambda d: {"weights": d["w"][::-1]}, "another order"),
        (lambda d: {"clusters": [None] + ["a"] * 23}, "groups is missing in row r0"),
    ],
)
def test_a_bad_argument_is_explained(data, change, message):
    with pytest.raises(PropregError, match=message):
        build_frame(**{"formula": "y ~ x", "data": data} | change(data))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": ["a", "d"]}, "g has a level that the fit has not seen: 'd', in row 1"),
        ({"site": [2, 3]}, r"factor\(site\) has a level.*'3'"),
        ({"w": ["1", "two"]}, "'w' held numbers"),
        ({"b": [2, 0]}, "'b' held True or False"),
        ({"w": [1, 0]}, "infinite in row 1"),
        ({"w": [-1, 1]}, "not a number.*row 0"),
        ({"x": [np.inf, 1]}, "row 0"),
        ({"x": None}, "newdata lacks the column 'x'.*Add it"),
    ],
)
def test_bad_new_data_are_explained(data, change, message):
    encoder = build_frame("y ~ g + factor(site) + log(w) + b + poly(x, 3)", data).encoder
    new = {"g": ["a", "b"], "site": [2, 10], "w": [1, 2], "b": [True, False], "x": [0, 1]} | change
    with pytest.raises(PropregError, match=message):
        encoder.encode({name: column for name, column in new.items() if column is not None})
