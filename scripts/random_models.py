"""Fit seeded random models, and report every one that crashes, hangs, hides a NaN or misses the truth.

    python scripts/random_models.py results.jsonl --models 80

Each result is appended to the file as it comes, and a second run goes on from there. docs/validation.md has the ranges.
"""

import argparse
import faulthandler
import json
import signal
import time
import traceback
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import propreg as pr
from propreg.families import FAMILIES, Pilot, find_family
from propreg.numerics.links import Link

AMPLE = 30
MOST_ERRORS = 5.0
#: Under the true model, the best of the posterior draws is this far below the truth's log-likelihood almost never.
MOST_SHORTFALL = {"ml": 1e-4, "nuts": 10.0}


@dataclass
class Case:
    """A call, with the true values by reported name. `flaws` says how the data depart from the fitted family."""

    formula: str
    data: pd.DataFrame
    options: dict
    truth: dict
    flaws: list

    def fit(self, **changes):
        return pr.propreg(self.formula, self.data, **self.options | changes)


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng, items):
    return items[rng.integers(len(items))]


def draw_covariates(rng, rows):
    """The columns, and for each term its design columns as (name, values, centre, scale)."""
    data, terms = {}, {}
    for name in ("x1", "x2", "x3", "x4")[: rng.integers(1, 3 if rows < 30 else 5)]:
        x = pick(rng, [rng.normal(size=rows), rng.uniform(-1.7, 1.7, rows), rng.exponential(size=rows) - 1])
        scale, centre = 1.0, 0.0
        if rng.random() < 0.3:
            scale = log_uniform(rng, 1e-8, 1e8)
            centre = scale * pick(rng, [0, 10, 1e4])
        data[name] = centre + scale * x
        terms[name] = [(name, data[name], centre, scale)]
    if rng.random() < 0.4:
        levels = list("abcde")[: rng.integers(2, 6)]
        data["f"] = rng.permutation(np.r_[levels, rng.choice(levels, rows - len(levels))])
        terms["f"] = [(f"f[T.{level}]", 1.0 * (data["f"] == level), 1 / len(levels), 1.0) for level in levels[1:]]
    return data, terms


def draw_predictor(rng, terms, prefix, average, spread):
    """A linear predictor about this average, and its coefficients."""
    eta, truth = average, {f"{prefix}Intercept": average}
    for name, values, centre, scale in (column for term in terms for column in term):
        truth[prefix + name] = slope = rng.normal(0, spread) / scale
        truth[f"{prefix}Intercept"] -= slope * centre
        eta = eta + slope * (values - centre)
    return eta, truth


def draw_constants(rng, family, centre, unit):
    """A typical natural value for every parameter but the mean. One that is not named here is about its start."""
    extreme = rng.random() < 0.2
    values = {
        "phi": log_uniform(rng, 0.5, 1e8) if extreme else log_uniform(rng, 3, 1000),
        "sigma": unit * (log_uniform(rng, 1e-6, 100) if extreme else log_uniform(rng, 0.1, 3)),
        "p": rng.uniform(0.02, 0.45) if "k" in family.names else rng.uniform(0.05, 0.95),
        "k": log_uniform(rng, 0.01, 0.8),
        "w": rng.uniform(0.02, 0.9),
        "alpha": rng.uniform(0.8, 2) if "beta" in family.names else rng.uniform(0.02, 0.8),
        "beta": rng.uniform(-0.9, 0.9),
        "cut0": centre - rng.uniform(1, 3.5),
        "cut1": centre + rng.uniform(1, 3.5),
        "zero": rng.uniform(-3, -0.5),
        "one": rng.uniform(-3, -0.5),
    }
    spread = 0.15 if family.support.bounded else unit
    start = family.starts(Pilot(centre, unit, spread, spread, ends=(0.05, 0.05)))[0]
    for each in family.parameters[1:]:
        if not each.low < values.get(each.name, np.nan) < each.high:
            values[each.name] = float(each.link.inverse(each.link(start[each.name]) + rng.uniform(-1, 1)))
    return {name: values[name] for name in family.names[1:]}


def spoil(rng, y, family, trials):
    """Perhaps round the responses and add gross outliers. Returns them with the names of what was done."""
    y, flaws, real = y.copy(), [], not family.support.bounded
    inside = (y > 0) & (y < 1)
    if trials is None and not real and (y[inside].min(initial=1) < 1e-300 or y[inside].max(initial=0) > 1 - 1e-14):
        flaws.append("underflow")
    if trials is None and rng.random() < 0.15:
        step = (
            np.subtract(*np.quantile(y, [0.75, 0.25])) * log_uniform(rng, 0.05, 2)
            if real
            else 0.1 ** rng.integers(1, 4)
        )
        rounded = np.round(y / step) * step
        y = rounded if real else np.where(inside, np.clip(rounded, step, 1 - step), y)
        flaws.append("rounded")
    if rng.random() < 0.15:
        rows = rng.choice(len(y), max(1, int(len(y) * log_uniform(rng, 0.001, 0.1))), replace=False)
        sides, far = rng.random(len(rows)) < rng.random(), 10 ** -rng.uniform(1, rng.uniform(2, 12), len(rows))
        if real:
            y[rows] += np.where(sides, 1, -1) * y.std() / far
        else:
            y[rows] = np.where(sides, 1 - far, far) if trials is None else sides * trials[rows]
        flaws.append("outliers")
    return y, flaws


def in_classes(rng, y, bounds):
    """The ends of each response's class, on an even grid. A row on a bound stays exact."""
    step = max(np.subtract(*np.quantile(y, [0.9, 0.1])), 1e-3 * np.ptp(y)) * log_uniform(rng, 0.01, 0.5)
    low = np.floor(y / step) * step
    return {
        name: np.where(np.isin(y, bounds), y, np.clip(end, *bounds))
        for name, end in (("low", low), ("high", low + step))
    }


def draw_case(name, seed):
    """A model of the named family. Each family has its own stream of them, which a new one leaves as it is."""
    rng = np.random.default_rng([seed, *name.encode()])
    rows, with_masses = round(log_uniform(rng, 10, 5000)), FAMILIES[name].takes_masses and rng.random() < 0.25
    masses = pick(rng, [("zero",), ("one",), ("zero", "one")]) if with_masses else ()
    family = find_family(name, masses)
    link = Link(pick(rng, family.support.links) if rng.random() < 0.5 else family.support.links[0])
    options = {"family": name, "link": link.name, "method": pick(rng, ["nuts", "ml", "ml"]), "seed": seed, "cores": 1}
    data, terms = draw_covariates(rng, rows)

    unit, centre = 1.0, float(link(special.expit(rng.uniform(-3, 3))))
    if link.name == "identity" and rng.random() < 0.4:
        unit = log_uniform(rng, 1e-12, 1e12)
        centre = unit * pick(rng, [0, 10, 1e4])
    if link.name == "log":
        # The mean must stay below 1 in every row.
        centre -= 1.5
    spread = unit * (0.4 if link.name in ("logit", "cauchit", "identity") else 0.2)
    eta, truth = draw_predictor(rng, terms.values(), "", centre, spread)
    right = list(terms)
    if rng.random() < 0.15:
        data["o"] = rng.normal(0, spread, rows)
        eta, right = eta + data["o"], [*right, "offset(o)"]
    if options["method"] == "nuts" and rng.random() < 0.15:
        levels = round(log_uniform(rng, 3, min(rows / 3, 100)))
        data["g"], sd = rng.permutation(rows) % levels, spread * log_uniform(rng, 0.1, 2)
        eta, sloped = eta + rng.normal(0, sd, levels)[data["g"]], rng.random() < 0.3
        if sloped:
            _, x, middle, scale = terms["x1"][0]
            eta = eta + rng.normal(0, sd / 2, levels)[data["g"]] * (x - middle) / scale
        right.append("(1 + x1 | g)" if sloped else "(1 | g)")

    values, constants = {"eta": eta, "mu": link.inverse(eta)}, draw_constants(rng, family, centre, unit)
    for parameter in family.parameters[1:]:
        own, value = parameter.name, constants[parameter.name]
        regressed = rng.random() < (0.3 if own in ("phi", "sigma", *masses) else 0.1)
        if regressed or own in masses:
            used = [pick(rng, list(terms))] if regressed else []
            linked, known = draw_predictor(rng, [terms[t] for t in used], f"{own}_", float(parameter.link(value)), 0.4)
            values[own], truth = parameter.link.inverse(linked), truth | known
            options[f"{own}_formula"] = f"~ {used[0] if used else 1}"
        else:
            values[own] = truth[own] = value
    trials = None
    if family.support.counts:
        most = log_uniform(rng, 1, 1e6) if rng.random() < 0.2 else log_uniform(rng, 5, 200)
        values["trials"] = trials = np.ceil(most * rng.uniform(0.3, 1, rows))
    y, flaws = spoil(rng, family.law(values).rvs(rng, (rows,)), family, trials)

    if trials is not None:
        data["rest"] = trials - y
    elif link.name != "identity" and rng.random() < 0.2:
        low, high = options["bounds"] = pick(rng, [(0, 100), (1, 7), (-1, 1), (0, 1e-6), (0, 1e9)])
        if low and ((y > 0) & (y < 1e-13)).any():
            flaws.append("underflow")
        y = low + (high - low) * y
    left = "y" if trials is None else "cbind(y, rest)"
    if trials is None and not flaws and np.ptp(y) and rng.random() < 0.15:
        ends = options.get("bounds", family.support.limits)
        data, left = data | in_classes(rng, y, ends), "interval(low, high)"
    if rng.random() < 0.15:
        data["copies"], options["weights"] = pick(rng, [rng.integers(1, 5, rows), rng.uniform(0.2, 2, rows)]), "copies"
        options["weight_type"] = "frequency"
    if rng.random() < 0.15 and family.support == FAMILIES[name].support:
        rivals = [each for each in FAMILIES.values() if type(each.support) is type(family.support)]
        other = min(rivals, key=lambda each: zlib.crc32(f"{each.name} {name} {seed}".encode()))
        if other is not family and other.masses == family.masses:
            lacked = {f"{each}_formula" for each in family.names if each not in other.names}
            options = {key: value for key, value in options.items() if key not in lacked} | {"family": other.name}
            flaws.append("family")
    formula = f"{left} ~ {' + '.join(right)}"
    return Case(formula, pd.DataFrame(data | {"y": y}), options, truth, flaws)


def silent_gaps(fit):
    """Use the fit, and name each result that is not finite although the summary gives no reason."""
    text = " ".join(str(fit).split())
    results = {"params": fit.params, "bse": fit.bse, "predict": fit.predict(), "residuals": fit.residuals()}
    results["criterion"] = float(fit.waic()) if fit.bayesian else fit.aic
    if not fit.bayesian and ("no standard error" in text or "Separation" in text or not fit.converged):
        results |= {name: results[name][fit.theta.maximum().regular] for name in ("params", "bse")}
        results["params on a boundary"] = np.arctan(fit.params.dropna() if "Separation" in text else fit.params)
    return [name for name, values in results.items() if not np.isfinite(values).all()]


def against_truth(fit, case):
    """The largest error in standard errors, its parameter, and by how much the truth's likelihood beats the fit's."""
    # A cutpoint is dropped if no row happens to be on its bound.
    model, truth = fit.model, pd.Series(case.truth)[lambda each: each.index.isin(fit.params.index)]
    weights = np.ones(fit.nobs) if model.weights is None else model.weights
    # The weights repeat rows that were drawn once, so the stated errors are off by this factor.
    errors = ((fit.params - truth) / fit.bse).abs() / np.sqrt(weights @ weights / weights.sum())
    # A standard error says little of a parameter that can vanish from the model. The likelihood judges those below.
    plain = [each for each in model.predictors if each.parameter.reduced is None]
    judged = plain[:1] if model.family.robust else plain
    errors = errors[[name for each in judged for name in each.names]].fillna(0)
    found = {"error": errors.max(), "worst": errors.idxmax()}
    if not model.groupings:
        parts = [(each, truth[list(each.names)].to_numpy()) for each in model.predictors]
        theta = np.concatenate([each.link(own) if each.constant else each.basis.root @ own for each, own in parts])
        totals = model.likelihood.each_row(np.vstack([theta, fit.theta.points[::40]]), "logp") @ weights
        found["shortfall"] = totals[0] - totals[1:].max()
    return found


def examine(case):
    """Fit one model. `outcome` is converged, warned, refused, stopped or failed; `faults` must stay empty."""
    began = time.process_time()
    record = {"seed": case.options["seed"], "rows": len(case.data), "flaws": case.flaws, "faults": []}
    record |= {key: case.options[key] for key in ("family", "method")} | {"grouped": "g" in case.data}
    count = len(case.truth) + ("g" in case.data) + 2 * ("x1 | g" in case.formula)
    record["ample"] = not case.flaws and len(case.data) >= AMPLE * count
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        for category in (pr.ConvergenceWarning, pr.DataWarning):
            warnings.simplefilter("always", category)
        try:
            fit = case.fit()
            record |= {"outcome": "converged" if fit.converged else "warned", "message": fit.convergence_message}
            record["notes"] = fit.estimate.notes
            if not fit.converged and pr.ConvergenceWarning not in [each.category for each in caught]:
                record["faults"].append("no warning")
            record["faults"] += [f"{name} is not finite" for name in silent_gaps(fit)]
            if not case.flaws:
                record |= against_truth(fit, case)
        except pr.PropregError as error:
            record |= {"outcome": "refused", "message": str(error)}
        except TimeoutError:
            record |= {"outcome": "stopped", "message": "", "faults": ["stopped at the time limit"]}
        except Exception as error:
            record |= {"outcome": "failed", "message": traceback.format_exc(-3), "faults": [repr(error)]}
    if record["ample"] and record["outcome"] == "converged":
        if record["error"] > MOST_ERRORS:
            record["faults"].append(f"{record['worst']} is {record['error']:.1f} standard errors from the truth")
        if record.get("shortfall", 0) > MOST_SHORTFALL[record["method"]]:
            record["faults"].append(f"the log-likelihood is {record['shortfall']:.2f} below the truth's")
    return record | {"seconds": time.process_time() - began}


def report(records):
    table = pd.DataFrame(records)
    print(pd.crosstab(table.method, table.outcome, margins=True), end="\n\n")
    ample = table[table.ample].assign(converged=table.outcome == "converged")
    print(ample.groupby(["family", "method"]).converged.agg(["sum", "size"]).unstack(), end="\n\n")
    print(f"True family, {AMPLE} rows a parameter: {ample.converged.sum()} of {len(ample)} converge", end=" ")
    print(f"({ample.converged.mean():.1%}; target 98%). Longest: {table.seconds.max():.0f} s of CPU.")
    for row in table[table.faults.map(bool)].itertuples():
        print(f"Seed {row.seed} of {row.drawn}, fitted as {row.family} by {row.method}: {'; '.join(row.faults)}")


def _out_of_time(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--models", type=int, default=80, help="for each family")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seconds", type=float, default=600, help="the limit on each model's CPU time")
    arguments = parser.parse_args()
    signal.signal(signal.SIGPROF, _out_of_time)
    with arguments.results.open("a+", buffering=1) as file:
        file.seek(0)
        # A model that was stopped gets another try under a longer limit.
        done = [
            each
            for each in map(json.loads, file)
            if each["outcome"] != "stopped" or each["seconds"] > 0.9 * arguments.seconds
        ]
        records = {(record["drawn"], record["seed"]): record for record in done}
        seeds = range(arguments.first, arguments.first + arguments.models)
        keys = [(name, seed) for seed in seeds for name in FAMILIES]
        for key in (key for key in keys if key not in records):
            signal.setitimer(signal.ITIMER_PROF, arguments.seconds)
            # A signal cannot interrupt compiled code, so a hang there ends the process with a traceback.
            faulthandler.dump_traceback_later(600 + 20 * arguments.seconds, exit=True)
            records[key] = examine(draw_case(*key)) | {"drawn": key[0]}
            print(json.dumps(records[key]), file=file)
    signal.setitimer(signal.ITIMER_PROF, 0)
    report([records[key] for key in keys])


if __name__ == "__main__":
    main()
