"""A family's true parameters, and the ways of recording its response."""

import numpy as np

from propreg.families import Pilot
from random_cases.chance import choose, log_uniform, pick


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


def draw_trials(rng, rows, binary):
    most = 1 if binary else log_uniform(rng, 1, 1e6) if rng.random() < 0.2 else log_uniform(rng, 5, 200)
    return np.ceil(most * rng.uniform(0.3, 1, rows))


def has_lost_digits(y, low):
    """Whether a proportion is too near to a bound to be kept on a scale that starts at `low`."""
    inside = y[(y > 0) & (y < 1)]
    return bool(inside.min(initial=1) < (1e-13 if low else 1e-290) or inside.max(initial=0) > 1 - 1e-13)


def counts_as_written(rng, data):
    """The left side of a formula for counts."""
    data["rest"] = data["trials"] - data["y"]
    if data["trials"].max() == 1:
        return "y"
    return pick(rng, ["cbind(y, rest)", "prop(y, trials)", "y | trials(trials)"])


def coarsen(rng, data, ends):
    """Add the ends of an interval for each response, and name its kind. A row on a bound stays exact."""
    y, kind = data["y"], choose(rng, {"classes": 0.4, "censored": 0.3}) or "rounded as intervals"
    step = max(np.subtract(*np.quantile(y, [0.9, 0.1])), 1e-3 * np.ptp(y)) * log_uniform(rng, 0.01, 0.5)
    if kind == "censored":
        first, last = np.quantile(y, [rng.uniform(0, 0.4), rng.uniform(0.7, 1)])
        low, high = np.where(y < first, -np.inf, np.minimum(y, last)), np.where(y > last, np.inf, np.maximum(y, first))
    else:
        low = (np.floor(y / step) if kind == "classes" else np.round(y / step) - 0.5) * step
        high = low + step
    for name, end in (("low", low), ("high", high)):
        data[name] = np.where(np.isin(y, ends), y, np.clip(end, *ends))
    return kind
