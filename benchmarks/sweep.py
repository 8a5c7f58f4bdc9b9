"""Time every feature from Python, R and the command line, and rank the gaps: `python benchmarks/sweep.py [PART ...]`.

The parts are ml, nuts, growth, results, memory, real, many, peers, r and cli. All times are processor time, on one
thread. Each is set beside a yardstick from the same run: a peer, or else the nearest simpler job of propreg's own.
Its gap is its time over what that yardstick allows, so a gap under 1 is no gap.
"""

import argparse
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import ROOT, in_new_process, quiet, report, with_r_package
from matplotlib.figure import Figure
from sweep_models import BASE, FEATURES, PLAIN, Case, applies, real, simulated
from threadpoolctl import threadpool_limits

import propreg as pr
from propreg.families import FAMILIES, FITTABLE
from propreg.report.plots import KINDS

# What a job may take, as a multiple of: a peer; the same model in the plain family; the same family without the
# feature; the same model on a tenth of the rows; and for a result, the Bayesian fit.
OF_PEER, OF_PLAIN_FAMILY, OF_PLAIN_MODEL, OF_A_TENTH, OF_FIT = 0.5, 10, 20, 15, 1
# In seconds: a job is stopped after the first, is run again if it took under the second, and nobody feels the third.
LIMIT, SHORT, UNFELT = 8.0, 0.05, 0.1


class Timing(NamedTuple):
    label: str
    seconds: float
    yardstick: str
    its_seconds: float
    multiple: float

    @property
    def allowed(self):
        return self.multiple * self.its_seconds

    @property
    def gap(self):
        """A job that nobody would wait for is not ranked, however small its yardstick."""
        return self.seconds / max(self.allowed, UNFELT)


class Stopped(KeyboardInterrupt):
    pass


def cpu(function, *arguments):
    """The processor seconds of a call, and its result. A stopped call has no result, and a refused one has neither."""

    def stop_if_late(*_):
        if time.process_time() - started > LIMIT:
            raise Stopped

    # A timer on processor time would coarsen that clock to the system's tick.
    signal.signal(signal.SIGALRM, stop_if_late)
    times, result = [], None
    while not times or (len(times) < 2 and times[0] < SHORT):
        started = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_REAL, LIMIT, 0.5)
            result = function(*arguments)
        except Stopped:
            pass
        except pr.PropregError:
            return np.nan, None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        times.append(time.process_time() - started)
    return min(times), result


def show(title, table):
    print(f"\n{title}\n{pd.DataFrame(table).to_string(float_format='{:.3f}'.format, na_rep='')}", flush=True)


def warm(families):
    """Compile or load the kernels, and import what the fits import."""
    for family in families:
        for feature in ("censored", "masses", "slopes", "smooth") if family in ("beta", "stable") else ("plain",):
            for method in ("ml", "nuts"):
                if applies(family, feature, method):
                    simulated(family, feature, 100).fit(method)
    simulated("beta", "large factor", 4000).fit("ml")


def grid(method, n, families, features=tuple(FEATURES)):
    """Every family with every feature. A robust family is held to its plain one, and that to its own plain model."""
    table = {}
    families = [family for family in families if applies(family, "plain", method)]
    for family in sorted({*families, *(PLAIN.get(each, each) for each in families)}, key=list(FITTABLE).index):
        usable = (feature for feature in features if applies(family, feature, method))
        table[family] = {feature: cpu(simulated(family, feature, n).fit, method)[0] for feature in usable}
    show(f"Seconds by {method} on {n:,} rows", table)
    for family in families:
        for feature, seconds in table[family].items():
            label = f"{family}, {feature}, {method}, {n:,} rows"
            if family in PLAIN:
                yield Timing(label, seconds, PLAIN[family], table[PLAIN[family]][feature], OF_PLAIN_FAMILY)
            else:
                yield Timing(label, seconds, "without it", table[family]["plain"], OF_PLAIN_MODEL)


def ml(families):
    yield from grid("ml", 120, families)
    yield from grid("ml", 4000, families)


def nuts(families):
    yield from grid(
        "nuts", 400, families, ["plain", "all formulas", "masses", "censored", "factor, 40", "slopes", "smooth"]
    )


def growth(families):
    """Time should grow as the rows do, with as many more groups and levels."""
    table = {}
    for family in (each for each in ("beta", "vib") if each in families):
        few = 20_000 if family == "beta" else 5000
        for feature in (each for each in FEATURES if applies(family, each, "ml")):
            tenth = cpu(simulated(family, feature, few, wild=0).fit, "ml")[0]
            whole = cpu(simulated(family, feature, 10 * few, wild=0).fit, "ml")[0] if tenth < LIMIT / 10 else np.nan
            table.setdefault(f"{family}, {few:,}", {})[feature] = tenth
            table.setdefault(f"{family}, {10 * few:,}", {})[feature] = whole
            plain = table[f"{family}, {few:,}"]["plain"]
            if "large," in feature:
                yield Timing(f"{family}, {feature}, ml, {few:,} clean rows", tenth, "without it", plain, OF_PLAIN_MODEL)
            yield Timing(f"{family}, {feature}, ml, {10 * few:,} clean rows", whole, "a tenth", tenth, OF_A_TENTH)
    show("Seconds by ml on clean rows", table)


def reloaded(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "fit.propreg"))
        return pr.load(path)


BY_X, BY_ARM = {"x": "x"}, {"variables": "arm"}
PLOT_OPTIONS = {"fit": BY_X, "centiles": BY_X, "means": BY_ARM, "contrasts": BY_ARM}
RESULTS = {
    "summary": str,
    "predict, mean": lambda fit: fit.predict(interval="mean"),
    "predict, new": lambda fit: fit.predict(interval="prediction"),
    "quantiles": lambda fit: fit.predict(type="quantile", q=[0.1, 0.9]),
    "predictive": lambda fit: fit.predictive().cdf(0.3),
    "population": lambda fit: fit.predict(population=True),
    "residuals": lambda fit: fit.residuals(),
    "simulate": lambda fit: fit.simulate(100),
    "waic": lambda fit: fit.waic(),
    "loo": lambda fit: fit.loo(),
    "outliers": lambda fit: fit.outliers(),
    "r2": lambda fit: fit.r2(),
    "diagnostics": lambda fit: fit.diagnostics(),
    "effects": lambda fit: fit.marginal_effects(["x", "arm"]),
    "contrasts": lambda fit: fit.contrasts("arm", adjust="tukey"),
    "means of rows": lambda fit: fit.means("arm", average="rows"),
    "anova": lambda fit: fit.anova(),
    "random effects": lambda fit: fit.random_effects,
    "to_arviz": lambda fit: fit.to_arviz(),
    "save, load": reloaded,
} | {
    f"plot {kind}": lambda fit, kind=kind: fit.plot(kind, Figure().subplots(), **PLOT_OPTIONS.get(kind, {}))
    for kind in KINDS
}
#: Results that refit, with the number of fits that each may take.
REFITS = {
    "profile": (lambda fit: fit.conf_int(method="profile"), 30),
    "kfold": (lambda fit: fit.kfold(5, seed=1, n_jobs=1), 8),
    "sensitivity": (lambda fit: fit.sensitivity([0, 1], families=fit.model.family.name), 3),
}


def results(families):
    """Each result of a fresh copy of a fit, since a fit remembers some of them."""
    models = [(family, "plain", 1500) for family in families if family in FAMILIES]
    models += [("vib", feature, 1500) for feature in ("groups", "smooth") if "vib" in families]
    models += [("beta", feature, 8000) for feature in ("plain", "groups") if "beta" in families]
    for method in ("nuts", "ml"):
        for call in RESULTS.values():
            cpu(call, simulated("beta", "plain", 100).fit(method))
    tables = {"nuts": {}, "ml": {}}
    for family, feature, n in models:
        case, name = simulated(family, feature, n), family + f", {feature}" * (feature != "plain") + " 8k" * (n > 1500)
        fits = {method: cpu(case.fit, method) for method in tables}
        for method, (own, fit) in fits.items():
            if fit is None:
                continue
            stored, column = pickle.dumps(fit), tables[method].setdefault(name, {"the fit": own})
            calls = {what: (call, "the nuts fit", fits["nuts"][0], OF_FIT) for what, call in RESULTS.items()}
            if method == "ml":
                calls |= {what: (call, "the fit", own, count) for what, (call, count) in REFITS.items()}
            for what, (call, *yardstick) in calls.items():
                column[what] = cpu(lambda call=call, stored=stored: call(pickle.loads(stored)))[0]
                yield Timing(f"{what} of {family}, {feature}, {method}, {n:,} rows", column[what], *yardstick)
    for method, table in tables.items():
        show(f"Seconds for the results of a fit by {method}, on 1,500 or 8,000 rows", table)


def memory(_):
    """The results that go through every draw of every row, all in one new process."""
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import sweep"
    code += "\nfit = sweep.simulated('binomial', 'plain', 100_000).fit('nuts')"
    code += "\nfor name in ('loo', 'outliers', 'predict, new', 'effects', 'plot fit'): sweep.RESULTS[name](fit)"
    print()
    report(
        "Peak MB on 100,000 rows",
        "a fit, LOO, outliers, intervals, effects, a plot",
        in_new_process(code)[1],
        at_most=1000,
    )
    return []


def real_models(_):
    """The default family beside the plain one, and a look at the fit beside the fit."""
    table = {}
    for name, case in real():
        row = table[name[:48]] = {}
        for method in ("ml", "nuts"):
            row[method], fit = cpu(case.fit, method)
            if method == "ml":
                plain = PLAIN.get(fit.model.family.name) if fit else "ordbeta"
            if plain:
                row[f"plain, {method}"] = cpu(replace(case, family=plain).fit, method)[0]
                yield Timing(f"{name}, {method}", row[method], plain, row[f"plain, {method}"], OF_PLAIN_FAMILY)
            if fit:
                row[f"look, {method}"] = cpu(lambda fit=fit: (str(fit), fit.outliers()))[0]
        for method in (each for each in ("ml", "nuts") if f"look, {each}" in row):
            yield Timing(f"summary, outliers of {name}, {method}", row[f"look, {method}"], "nuts", row["nuts"], OF_FIT)
    show(
        "Seconds on real data: the default family, the plain one, and summary() with outliers()", pd.DataFrame(table).T
    )


def many(_):
    """`fit_many` on one worker, beside a loop over the same fits."""
    data, formula = simulated("vib", "plain", 4000).data.assign(part=lambda rows: rows.index // 100), f"y ~ {BASE}"
    for family, method in (("beta", "ml"), ("vib", "ml"), ("vib", "nuts")):
        options = {"method": method, "seed": 1, "cores": 1}
        parts = [Case(formula, rows, family) for _, rows in data.groupby("part")]
        loop = cpu(lambda parts=parts, method=method: [each.fit(method).tidy() for each in parts])[0]
        whole = cpu(lambda f=family, o=options: pr.fit_many(formula, data, f, by="part", n_jobs=1, **o).table)[0]
        yield Timing(f"fit_many, 40 {family} fits by {method}", whole, "a loop", loop, 1.2)


def peers(_):
    """The models that statsmodels fits, and ArviZ's LOO, which is given the log-likelihood."""
    import arviz_stats
    import statsmodels.api as sm
    from statsmodels.othermod.betareg import BetaModel

    def glm(case, **options):
        return sm.GLM.from_formula(case.formula, case.data, family=sm.families.Binomial()).fit(**options).bse

    def beta(case):
        return BetaModel.from_formula(case.formula, case.data).fit(disp=0).bse

    theirs = {
        ("beta", "plain"): beta,
        ("beta", "factor, 40"): beta,
        ("vib", "plain"): beta,
        ("fractional", "plain"): lambda case: glm(case, cov_type="HC0"),
        ("fractional", "cluster"): lambda case: glm(case, cov_type="cluster", cov_kwds={"groups": case.data.g}),
        ("binomial", "plain"): lambda case: glm(replace(case, formula=f"y + I(n - y) ~ {BASE}")),
        ("normal", "plain"): lambda case: sm.OLS.from_formula(case.formula, case.data).fit().bse,
    }
    for n in (300, 100_000):
        for (family, feature), peer in theirs.items():
            case = simulated(family, feature, n, wild=0)
            ours = cpu(lambda case=case: case.fit("ml").bse)[0]
            yield Timing(f"{family}, {feature}, ml, {n:,} clean rows", ours, "statsmodels", cpu(peer, case)[0], OF_PEER)
    fit = simulated("beta", "plain", 3000).fit("nuts")
    yield Timing("loo of beta, 3,000 rows", cpu(fit.loo)[0], "ArviZ", cpu(arviz_stats.loo, fit.to_arviz())[0], OF_PEER)


def from_r(_):
    with tempfile.TemporaryDirectory() as folder:
        for name, feature, n in (("small", "groups", 300), ("large", "smooth, groups", 6000)):
            simulated("beta", feature, n).data.to_csv(Path(folder, f"{name}.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("sweep.R"), *sorted(Path(folder).glob("*.csv"))]
        lines = subprocess.check_output(command, env=with_r_package(folder), text=True).splitlines()
    for label, ours, peer, theirs in (line.split("\t") for line in lines):
        yield Timing(f"R: {label}", float(ours), peer, float(theirs), OF_PEER)


def command_line(_):
    """Each command in a new process, beside one that imports pandas, numba and scipy.special and reads the rows."""

    def process(*arguments):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    with tempfile.TemporaryDirectory() as name:
        saved, fit = Path(name, "fit.propreg"), ("fit", f"y ~ {BASE}")
        files = {
            "small.csv": 300,
            "large.csv": 300_000,
            "large.parquet": 300_000,
            "rows.dta": 50_000,
            "rows.xlsx": 10_000,
        }
        for file, n in files.items():
            path = Path(name, file)
            kind = {".dta": "stata", ".xlsx": "excel"}.get(path.suffix, path.suffix[1:])
            data = simulated("beta", "plain", n).data
            getattr(data, f"to_{kind}")(path, **{"write_index" if kind == "stata" else "index": False})
            commands = {"fit": (*fit, path, "--family", "beta", "--method", "ml", "--save", saved)}
            if kind == "csv":
                commands["predict"] = "predict", saved, path, "--interval", "mean", "-o", Path(name, "out.csv")
                commands["effects"] = "effects", saved
            if file == "small.csv":
                commands |= {"--help": ["--help"], "contrasts": ("contrasts", saved, "arm", "--adjust", "tukey")}
                commands |= {"fit by nuts": (*fit, path, "--save", saved), "means": ("means", saved, "arm")}
            reading = process("-c", f"import pandas, numba, scipy.special; pandas.read_{kind}({str(path)!r})")
            for what, arguments in commands.items():
                yield Timing(
                    f"propreg {what}, {n:,} rows of {kind}",
                    process("-m", "propreg", *arguments),
                    "pandas",
                    reading,
                    2.5,
                )


PARTS = {
    "ml": ml,
    "nuts": nuts,
    "growth": growth,
    "results": results,
    "memory": memory,
    "real": real_models,
    "many": many,
}
PARTS |= {"peers": peers, "r": from_r, "cli": command_line}
# These parts print no table of their own.
LISTED = ("many", "peers", "r", "cli")


def listing(title, timings):
    print(f"\n{title}\n{'':<72}{'seconds':>9}  {'yardstick':<16}{'seconds':>9}{'ratio':>8}{'gap':>7}")
    for each in timings:
        seconds = f"{'>' * (each.seconds >= LIMIT)}{each.seconds:.3f}"
        beside = f"{each.yardstick:<16}{each.its_seconds:>9.3f}{each.seconds / each.its_seconds:>8.2f}"
        print(f"{each.label[:71]:<72}{seconds:>9}  {beside}{each.gap:>7.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--families", nargs="+", choices=list(FITTABLE), default=list(FITTABLE))
    parser.add_argument("--top", type=int, default=40, help="how many gaps to list")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(unknown)}")
    quiet()
    warm(FITTABLE)
    timings = []
    for part in given.parts or PARTS:
        timings += (found := list(PARTS[part](given.families)))
        if part in LISTED:
            listing(part, found)
    gaps = sorted((each for each in timings if each.gap > 1), key=lambda each: -each.gap)
    listing(f"The largest of {len(gaps)} gaps in {len(timings):,} timings", gaps[: given.top])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
