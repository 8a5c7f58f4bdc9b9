import dataclasses
import datetime
import io
import json
import os
import pickle
import runpy
import subprocess
import sys
import tracemalloc
import uuid
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propreg as pr
from propreg.families import FAMILIES
from propreg.fit import fitted
from propreg.io import archive, schema, storage
from propreg.model import model as model_module
from propreg.model.prior import JointPrior

SAVED = Path(__file__).parent / "reference" / "saved"
N = 40


def simulated():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=N), "g": np.tile(list("abcd"), N // 4), "w": rng.integers(1, 4, N)})
    data["y"] = rng.beta(10 + 3 * data["x"], 10)
    data["k"] = rng.binomial(20, data["y"])
    return data


def quick(formula, data, family="beta", **options):
    with warnings.catch_warnings(action="ignore", category=pr.ConvergenceWarning):
        short = {} if options.get("method") == "ml" else {"draws": 40, "tune": 60, "chains": 2, "seed": 1}
        return pr.propreg(formula, data, family, **short | options)


@pytest.fixture(scope="module")
def ml():
    return quick("y ~ x + g | x", simulated(), method="ml")


@pytest.fixture(scope="module")
def grouped():
    priors = {"phi": pr.priors.Gamma(2, 0.01)}
    return quick("y ~ poly(x, 2) + offset(w / 9) + (1 + x | g)", simulated(), weights="w", priors=priors)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.propreg"


def reloaded(fit, path):
    fit.save(path)
    return pr.load(path)


def assert_same(fit, other):
    new = simulated().iloc[:5]
    assert str(other) == str(fit)
    assert (other.options, other.model.priors) == (fit.options, fit.model.priors)
    for result in (
        lambda each: each.cov_params(),
        lambda each: each.predict(new, interval="mean"),
        lambda each: each.residuals().to_frame(),
        lambda each: each.simulate(2, seed=1),
        lambda each: each.model.frame.data,
    ):
        pd.testing.assert_frame_equal(result(other), result(fit), check_exact=True)
    assert pr.compare({"before": fit, "after": other})["diff"].tolist() == [0, 0]


@pytest.mark.parametrize("method", ["ml", "nuts"])
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_every_family_comes_back_exactly(family, method, path):
    data = simulated()
    data.loc[[3, 4], "y"] = [0, 1] if family.masses else 0.5
    fit = quick("cbind(k, 20 - k) ~ x" if family.support.counts else "y ~ x", data, family.name, method=method)
    assert_same(fit, reloaded(fit, path))


def test_groups_weights_offsets_and_priors_come_back(grouped, path):
    assert_same(grouped, reloaded(grouped, path))
    assert_same(grouped, pickle.loads(pickle.dumps(pr.load(path))))


def test_masses_bounds_clusters_and_missing_rows_come_back(path):
    data = simulated().assign(
        y=lambda d: 100 * d["y"].mask(d["k"] < 7, 0), flag=pd.array([True, False, None, True] * 10)
    )
    data.loc[7, "x"] = np.nan
    options = {"bounds": (0, 100), "zero_formula": "~ 1", "link": "probit", "cov_type": "cluster", "groups": "g"}
    fit = quick("y ~ I(x - mean(x, na.rm = TRUE)) + is.na(flag)", data, method="ml", **options)
    loaded = reloaded(fit, path)
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.model.frame.data, fit.model.frame.data)
    pd.testing.assert_series_equal(loaded.predict(data), fit.predict(data), check_exact=True)
    assert loaded.sav(data["y"].to_numpy()) == fit.sav()
    assert fitted(loaded.model, loaded.options).bse.equals(fit.bse)


DAYS = pd.date_range("2021-03-01", periods=N, name="day")
ODD = [1, "a", None, (2, "b"), 0.5, np.inf, True, b"\xff", pd.NA, pd.NaT, Decimal("1.10"), uuid.UUID(int=7)]
ODD += [DAYS[0], datetime.time(3), datetime.timedelta(2), 2**70, "\ud800"]
INDEXES = {
    "range": pd.RangeIndex(100, 20, -2, name="id"),
    "repeated": pd.Index(np.arange(N, dtype=np.uint8) // 3),
    "text": pd.Index([f"é{i % 7}" if i else None for i in range(N)], name=("a", 1)),
    "floats": pd.Index([np.nan, *np.arange(N - 1) / 3]),
    "nullable": pd.Index([None, *range(N - 1)], dtype="Int64"),
    "days": DAYS,
    "zone": DAYS.tz_localize("Europe/Rome"),
    "offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3))),
    "dates": pd.Index(DAYS.date),
    "periods": pd.period_range("2001Q1", periods=N, freq="Q"),
    "durations": pd.to_timedelta(np.arange(N), "h"),
    "intervals": pd.interval_range(0, N),
    "categories": pd.CategoricalIndex(list("badc") * (N // 4), list("dcba"), ordered=True),
    "levels": pd.MultiIndex.from_arrays([DAYS, ["a", None] * (N // 2), range(N)], names=["day", None, 3]),
    "product": pd.MultiIndex.from_product([range(4), range(N // 4)]),
    "mixed": pd.Index((ODD * 3)[:N], dtype=object),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_the_index_is_kept(index, path):
    found = reloaded(quick("y ~ x", simulated().set_axis(index), method="ml"), path).residuals().index
    pd.testing.assert_index_equal(found, index, exact="equiv")
    assert getattr(found, "freqstr", None) == getattr(index, "freqstr", None)


def test_only_the_columns_and_rows_used_are_in_the_file(path):
    data = simulated().assign(hidden_column="hidden value", g=lambda d: d["g"].mask(d.index == 0, "hidden level"))
    data.loc[0, "x"] = np.nan
    labels = pd.CategoricalIndex(["hidden label", *map(str, range(1, N))])
    for index in (labels, pd.MultiIndex.from_arrays([labels, range(N)])):
        loaded = reloaded(quick("y ~ x + g", data.set_axis(index), method="ml"), path)
        assert b"hidden" not in path.read_bytes()
        assert sorted(loaded.model.frame.data) == ["g", "x", "y"]


def test_another_process_gives_the_same_numbers(grouped, path):
    grouped.save(path)
    code = "import sys, propreg as pr; f = pr.load(sys.argv[1]); print([f.waic().value, *f.predict().tolist()])"
    printed = subprocess.check_output([sys.executable, "-c", code, path], cwd=Path(pr.__file__).parents[1])
    assert json.loads(printed) == [grouped.waic().value, *grouped.predict()]


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_files_of_version_1_give_what_they_gave(method):
    fit = pr.load(SAVED / f"version_1_{method}.propreg")
    found = runpy.run_path(str(SAVED / "make_version_1.py"))["results"](fit)
    for name, expected in json.loads((SAVED / "version_1.json").read_text())[method].items():
        assert found[name] == pytest.approx(expected, rel=1e-10)
    assert fit.residuals().index[3] == ("north", pd.Timestamp("2020-01-05"))
    assert "zero" in str(fit)


@pytest.mark.parametrize("family", ["vib", "stable"])
def test_loading_works_nothing_out_again(family, path, monkeypatch):
    data = simulated()
    data.loc[0, "x"] = 500
    fit = quick("y ~ x + (1 | g)", data, family)
    fit.save(path)
    for name in ("find_bases", "remoteness", "run_pilot"):
        monkeypatch.setattr(model_module, name, lambda *_: pytest.fail("worked out again"))
    loaded = pickle.loads(pickle.dumps(pr.load(path)))
    assert loaded.model.remoteness[0] == fit.model.remoteness[0] > 1
    assert (loaded.model.allowance, loaded.model.defaults) == (fit.model.allowance, fit.model.defaults)
    assert JointPrior(loaded.model).statements == list(fit.estimate.priors)
    assert loaded.waic().value == fit.waic().value


def test_the_schema_has_every_field_and_the_docs_every_key():
    page = (Path(__file__).parents[1] / "docs" / "saving.md").read_text("utf-8").partition("### Records")[2]
    for name, kind in schema.KINDS.items():
        assert sorted(kind.attributes.values()) == sorted(field.name for field in dataclasses.fields(kind.make))
        row = next(line for line in page.splitlines() if line.startswith("| ") and f"`{name}`" in line.split("|")[1])
        assert [key for key in kind.attributes if f"`{key}`" not in row] == [], name


def test_a_failed_save_leaves_the_old_file_and_nothing_else(ml, path, monkeypatch):
    path.write_bytes(b"old")
    with pytest.raises(pr.PropregError, match="row label frozenset"):
        quick("y ~ x", simulated().set_axis([frozenset([i]) for i in range(N)]), method="ml").save(path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(pr.PropregError, match="No space left"):
        ml.save(path)
    assert [(each, each.read_bytes()) for each in path.parent.iterdir()] == [(path, b"old")]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_keeps_a_link_and_a_private_mode(ml, path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    ml.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and pr.load(path).llf == ml.llf


def test_bad_paths_are_named(ml, tmp_path):
    for bad, cause in [(tmp_path, "Cannot"), (tmp_path / "no" / "fit", "No such"), (3, "`path`"), ("a\0", "`path`")]:
        for action in (ml.save, pr.load):
            with pytest.raises(pr.PropregError, match=cause):
                action(bad)


def saved_bytes(fit):
    storage.write(fit, file := io.BytesIO())
    return file.getvalue()


def edited(fit, edit, compression=zipfile.ZIP_STORED):
    """A well-formed zip file, whose header and members `edit` has changed."""
    with zipfile.ZipFile(io.BytesIO(saved_bytes(fit))) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        edit(header := json.loads(members[archive.HEADER]), members)
        for name, content in (members | {archive.HEADER: json.dumps(header)}).items():
            new.writestr(name, content, compression)
    return file.getvalue()


def read(content):
    return pr.Fit(*storage.read(io.BytesIO(content), "The file"))


def test_foreign_and_newer_files_are_named(ml):
    with zipfile.ZipFile(other := io.BytesIO(), "w") as file:
        file.writestr("sheet.xml", "<a/>")
    for content in (pickle.dumps(ml), b"y,x\n1,2\n", other.getvalue()):
        with pytest.raises(pr.PropregError, match="not a saved propreg fit"):
            read(content)
    with pytest.raises(pr.PropregError, match="empty"):
        read(b"")
    with pytest.raises(pr.PropregError, match=r"newer propreg.*version 3.*Upgrade"):
        read(edited(ml, lambda header, _: header.update(version=3, content=None)))


def test_cut_and_corrupted_files_never_give_other_numbers(ml):
    content, rng, refused = saved_bytes(ml), np.random.default_rng(0), 0
    for length in [*rng.integers(40, len(content), 50), len(content) - 1]:
        with pytest.raises(pr.PropregError, match="cut short"):
            read(content[:length])
    for place in rng.integers(len(content), size=200):
        changed = bytearray(content)
        changed[place] ^= 1 << int(rng.integers(8))
        try:
            assert read(changed).predict().equals(ml.predict())
        except pr.PropregError:
            refused += 1
    assert refused > 150


def _group(header):
    return header["content"]["designs"]["mu"][2]["groups"][1][2]


def _rows(**changes):
    return lambda header, _: header["content"]["rows"].update(changes)


def _content(**changes):
    return lambda header, _: header["content"].update(changes)


HUGE = ["index", ["range", 0, 10**10, 1], ["list", None]]
FORGERIES = {
    "objects": lambda header, _: header["content"]["response"].__setitem__(2, "|O"),
    "huge shape": lambda header, _: header["content"]["response"].__setitem__(3, ["tuple", 10**10]),
    "one array twice": lambda header, _: header["content"].update(more=header["content"]["findings"]),
    "other class": _content(options=["record", "Popen", {"args": "true"}]),
    "huge index": _rows(labels=HUGE),
    "huge column": _rows(columns={"x": HUGE}),
    "huge categories": _rows(labels=["index", ["intervals", HUGE, HUGE, "right"], ["list", None]]),
    "huge masses": _content(masses=HUGE),
    "rows taken out": _content(rows=None),
    "code for a formula": lambda header, _: header["content"].update(
        encoding=header["content"]["encoding"].replace("poly", "eval")
    ),
    "group out of range": lambda header, members: members.update(
        {f"arrays/{_group(header)['level_of_row'][1]}": np.full(N, 10**9, "<i8").tobytes()}
    ),
    "too many slopes": lambda header, _: _group(header).update(columns=["tuple", *map(str, range(5000))]),
}


@pytest.mark.parametrize("edit", FORGERIES.values(), ids=FORGERIES)
def test_forged_files_are_refused_in_little_memory(grouped, edit):
    assert read(edited(grouped, lambda *_: None)).params.equals(grouped.params)
    content = edited(grouped, edit)
    tracemalloc.start()
    try:
        with pytest.raises(pr.PropregError, match="damaged"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_compressed_members_are_not_unpacked(ml):
    with pytest.raises(pr.PropregError, match="compressed"):
        read(edited(ml, lambda _, members: members.update({"arrays/0": bytes(10**7)}), zipfile.ZIP_DEFLATED))


def test_formulas_of_every_kind_encode_new_data_as_before():
    folder, fitted = SAVED.parent / "formulas", 0
    data, new = pd.read_csv(folder / "data.csv"), pd.read_csv(folder / "newdata.csv")
    for case in json.loads((folder / "r_model_matrices.json").read_text("utf-8")):
        try:
            fit = quick(case["formula"], data, "normal", method="ml")
            expected = fit.predict(new)
        except pr.PropregError:  # Some of these have aliased columns, or counts for a response.
            continue
        loaded, fitted = read(saved_bytes(fit)), fitted + 1
        pd.testing.assert_series_equal(loaded.predict(new), expected, check_exact=True)
        pd.testing.assert_frame_equal(loaded.model.frame.data, fit.model.frame.data, check_exact=True)
    assert fitted > 60
