"""Ways in which data depart from the model. Each changes the columns in place, with `y` on the family's own scale."""

import numpy as np

from random_cases.chance import log_uniform, pick, some_rows


def _extremes(rng, data, support, rows, upper):
    """Gross values for these rows, on the upper side where `upper` is true."""
    far = 10 ** -rng.uniform(1, rng.uniform(2, 12), len(rows))
    if not support.bounded:
        return data["y"][rows] + np.where(upper, 1, -1) * data["y"].std() / far
    return upper * data["trials"][rows] if support.counts else np.where(upper, 1 - far, far)


def rounded(rng, data, support):
    """Ties all along the scale."""
    y = data["y"]
    if support.counts:
        data["y"] = np.minimum(5 * np.round(y / 5), data["trials"])
    elif support.bounded:
        step = 0.1 ** rng.integers(1, 4)
        data["y"] = np.where((y > 0) & (y < 1), np.clip(np.round(y / step) * step, step, 1 - step), y)
    else:
        step = np.subtract(*np.quantile(y, [0.75, 0.25])) * log_uniform(rng, 0.05, 2)
        data["y"] = np.round(y / step) * step


def spike(rng, data, support):
    """Up to 70% of the rows share one response: a typical one, or a gross one such as a nudged 0."""
    y = data["y"]
    rows, one = some_rows(rng, len(y), 0.03, 0.7), rng.integers(len(y), size=1)
    value = y[one] if rng.random() < 0.6 else _extremes(rng, data, support, one, rng.random(1) < 0.5)
    y[rows] = np.round(value / data["trials"][one] * data["trials"][rows]) if support.counts else value


def duplicates(rng, data, support):
    """Up to 60% of the rows are copies of three."""
    rows = some_rows(rng, len(data["y"]), 0.05, 0.6)
    originals = rng.choice(rng.integers(len(data["y"]), size=3), len(rows))
    for column in data.values():
        column[rows] = column[originals]


def outliers(rng, data, support):
    rows = some_rows(rng, len(data["y"]), 0.001, 0.1)
    data["y"][rows] = _extremes(rng, data, support, rows, rng.random(len(rows)) < rng.random())


def wild_covariate(rng, data, support):
    """A slipped decimal point, or a code for a missing value, in a plain covariate or in that of a smooth."""
    x, rows = data[pick(rng, ["x1", "x1", "t"])], some_rows(rng, len(data["y"]), 0.001, 0.05)
    x[rows] = pick(rng, [x[rows] * 10 ** rng.integers(1, 7), 999, -9999, x.mean() + x.std() * 1e9])


def far_cluster(rng, data, support):
    """Up to 30% of the rows lie together, 3 to 100 sds out in x1, with responses from one end of the range."""
    x, y, rows = data["x1"], data["y"], some_rows(rng, len(data["y"]), 0.02, 0.3)
    x[rows] = x.mean() + x.std() * rng.normal(pick(rng, [-1, 1]) * log_uniform(rng, 3, 100), 0.1, len(rows))
    levels = rng.uniform(0, 0.1, len(rows)) + pick(rng, [0, 0.9])
    trials = data.get("trials", np.ones(len(y)))
    shares = np.quantile(y / trials, levels)
    y[rows] = np.round(shares * trials[rows]) if support.counts else shares


def odd_level(rng, data, support):
    """Every response of one group, or else of one site, is gross."""
    levels = data.get("g", data["site"])
    rows = np.flatnonzero(levels == levels[0])
    data["y"][rows] = _extremes(rng, data, support, rows, np.full(len(rows), rng.random() < 0.5))


def separation(rng, data, support):
    """The responses lie at a bound throughout one level of a factor, or on one side of a covariate's median."""
    factor, x = data.get("firm", data.get("f")), data["x1"]
    rows = factor == factor[0] if factor is not None else x > np.median(x)
    top = data.get("trials", np.ones(len(x)))
    data["y"][rows] = pick(rng, [0, 1]) * top[rows]
    if factor is None and rng.random() < 0.5:
        data["y"][~rows] = top[~rows] * (data["y"][rows].sum() == 0)


CHANCES = {
    rounded: 0.2,
    spike: 0.18,
    duplicates: 0.08,
    outliers: 0.2,
    wild_covariate: 0.16,
    far_cluster: 0.12,
    odd_level: 0.06,
    separation: 0.15,
}


def spoil(rng, data, support, takes_bounds):
    """Apply each departure with its chance, and name those that were. Only rows on a bound can be separated."""
    drawn = [each for each, chance in CHANCES.items() if rng.random() < chance]
    drawn = [each for each in drawn if takes_bounds or each is not separation]
    for departure in drawn:
        departure(rng, data, support)
    return [each.__name__.replace("_", " ") for each in drawn]
