"""The predictive distribution of each row: its law, averaged over the uncertainty in the parameters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from propreg.families.intervals import routine_of, strips_of
from propreg.families.kernel_tools import log_density
from propreg.families.laws import Law, search_quantile
from propreg.families.supports import Response
from propreg.importing import first_use
from propreg.inference.estimated import Estimated
from propreg.inference.theta import draw_count, evenly_spaced
from propreg.predict.rows import Etas, Rows, in_parallel

_MOST_DRAWS = 1000
# A row's few draws stand for a pool of this many times as many, and of at least _MOST_DRAWS.
_POOL_FOR_EACH = 20
# The probabilities below a normal's mean less one sd, its mean, and its mean plus one sd.
_ONE_SD = np.array([0.16, 0.5, 0.84])
_TINY = 1e-300
# Of a cdf beside a mean, for `draw_count`; and of one that sums over more than this many trials.
_CDF_COST, _LONG_SUM_COST, _LONG_SUM = 40, 400, 500
# A row whose mean is this uncertain, in sds of its own noise, takes at least this many draws.
_RATIOS, _RATIO_DRAWS = (0.1, 0.6), (64, 500)
# The log-odds of the doubles nearest to 0 and to 1.
_LOG_ODDS = (-708.0, 36.7)
# Of a quantile's normal score.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Predictive:
    """An even mixture, over the first axis of `etas`, of the family's law for the rows at `places`."""

    rows: Rows
    places: np.ndarray
    etas: Etas

    def only(self, columns: np.ndarray | slice) -> "Predictive":
        etas = {name: eta if eta.shape[1] == 1 and name != "mu" else eta[:, columns] for name, eta in self.etas.items()}
        return replace(self, places=self.places[columns], etas=etas)

    def law(self) -> Law:
        return self.rows.model.family.law(self.rows.values(self.etas, self.places))

    def tails(self, y: np.ndarray, law_of: Callable[["Predictive"], Law] = law) -> np.ndarray:
        """P(Y < y), P(Y = y) and P(Y > y), shaped (3, draw, row), the smaller tail with all its digits.

        Given intervals, as in `Response.known`, they are the probabilities below, within and above each.
        """
        law = law_of(self)
        if y.ndim == 2:
            return np.maximum(np.broadcast_arrays(*law.split(*y.T), self.etas["mu"])[:3], 0)
        upto = law.cdf(y)
        at = upto - law.cdf(y - 1) if law.discrete else law.mass(y)
        parts = np.array(np.broadcast_arrays(upto - at, at, 1 - upto, self.etas["mu"])[:3])
        if (far := np.flatnonzero(parts[2].min(axis=0) < 1e-6)).size:
            law = law_of(self.only(far))
            parts[2][:, far] = law.sf(y[far])
            if law.discrete:
                parts[1][:, far] = law.sf(y[far] - 1) - parts[2][:, far]
        return np.maximum(parts, 0)

    def log_density(self, response: Response) -> np.ndarray:
        """Of the mixture, on the law's scale, at a response for each row. It is -inf outside the support."""
        family, values = self.rows.model.family, self.rows.values(self.etas, self.places)
        inside = family.support.inside(response) | response.spans
        stand_in = 0.0 if family.support.counts else 0.5
        rest = None if response.rest is None else np.where(inside, response.rest, 1 - stand_in)
        strips = strips_of(family, replace(response, y=np.where(inside, response.y, stand_in), rest=rest))
        routine = routine_of(family, response.intervals is not None)
        logp = log_density(routine, strips, [values[n] for n in family.names], values["eta"])
        return np.where(inside, special.logsumexp(logp, axis=0) - np.log(len(logp)), -np.inf)

    def quantile(self, q: float | np.ndarray) -> np.ndarray:
        """On the law's scale, at one probability or at one for each row."""
        law, shape = self.law(), self.etas["mu"].shape
        q = np.broadcast_to(q, shape[1])
        if law.discrete:
            trials = self.rows.values(self.etas, self.places)["trials"]
            return search_quantile(lambda y: law.cdf(y).mean(axis=0), q, np.zeros(shape[1]), trials, True)
        zero, one = (np.broadcast_to(getattr(law, end, 0.0), shape).mean(axis=0) for end in ("zero", "one"))
        result = np.where(q <= zero, 0.0, np.where(q > 1 - one, 1.0, np.nan))
        if (inside := np.flatnonzero(np.isnan(result))).size:
            with np.errstate(all="ignore"):
                result[inside] = self._response(self.only(inside)._solve(q[inside]))
        return result

    @property
    def _bounded(self) -> bool:
        return not self.rows.model.unbounded

    def _response(self, x: np.ndarray) -> np.ndarray:
        return special.expit(x) if self._bounded else x

    def _gap(self, x: np.ndarray, columns: np.ndarray, q: np.ndarray) -> np.ndarray:
        # On these scales the cdf is nearly a line, so a search takes a handful of steps.
        columns = columns.astype(int)
        share = self.only(columns).law().cdf(self._response(x)).mean(axis=0)
        return special.ndtri(np.clip(share, 1e-300, 1 - 1e-16)) - special.ndtri(q[columns])

    def _solve(self, q: np.ndarray) -> np.ndarray:
        """Secant steps from the quantile of one middling draw, which is cheap; a bracket where they fail."""
        draws, columns = len(self.etas["mu"]), np.arange(len(self.places))
        if draws == 1:
            return self._bracketed(q)[0]
        middling = replace(self, etas={name: np.median(eta, axis=0)[None] for name, eta in self.etas.items()})
        x, sd = middling._bracketed(q)
        slope = middling._gap(x + sd / 100, columns, q) / (sd / 100)
        gap = self._gap(x, columns, q)
        for _ in range(6):
            step = np.clip(np.nan_to_num(-gap / slope), -3 * sd[columns], 3 * sd[columns])
            x[columns] += step
            # A secant's error is about the product of the last two, so a step from a small gap needs no check.
            going = ~(np.abs(gap) < 100 * _TOLERANCE) | ~(slope > 0)
            columns, step, before = columns[going], step[going], gap[going]
            if not columns.size:
                return x
            gap = self._gap(x[columns], columns, q)
            slope = (gap - before) / step
        x[columns] = self.only(columns)._bracketed(q[columns])[0]
        return x

    def _bracketed(self, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantile and a rough sd, both on the scale of the search."""
        shape, (low, high) = self.etas["mu"].shape, _LOG_ODDS if self._bounded else (None, None)
        draws = interior(self).rvs(np.random.default_rng(0), (-(-16 // shape[0]), *shape)).reshape(-1, shape[1])
        draws = np.clip(special.logit(draws), -30, 30) if self._bounded else draws
        lower, middle, upper = np.sort(draws, axis=0)[(_ONE_SD * len(draws)).astype(int)]
        sd, arguments = np.maximum((upper - lower) / 2, 1e-12 * np.abs(middle) + 1e-290), (np.arange(shape[1]),)
        guess = middle + sd * special.ndtri(q)
        if self._bounded:
            guess, sd = np.clip(guess, -33, 33), np.clip(sd, 1e-9, 3)

        def gap(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return self._gap(x, columns, q)

        with first_use:
            from scipy.optimize import elementwise

        found = elementwise.bracket_root(gap, guess - sd, guess + sd, xmin=low, xmax=high, args=arguments)
        root = elementwise.find_root(gap, found.bracket, args=arguments, tolerances={"fatol": _TOLERANCE / 10}).x
        # A quantile has no bracket when it is nearer to a bound than a double can tell.
        return np.where(found.success, root, np.where(found.f_bracket[0] < 0, high or np.inf, low or -np.inf)), sd


def interior(predictive: Predictive) -> Law:
    """The law of a response that is known not to lie on a mass."""
    return predictive.law().interior


def draws_a_row(rows: Rows) -> int:
    """How many draws a row's cdf takes."""
    long_sum = rows.trials is not None and rows.trials.max(initial=0) > _LONG_SUM
    return min(_MOST_DRAWS, draw_count(len(rows), _LONG_SUM_COST if long_sum else _CDF_COST))


def over_predictives(
    fit: Estimated, rows: Rows, thetas: np.ndarray, function: Callable[[Predictive], Any], lines: int
) -> np.ndarray:
    """Apply `function` to the predictive distribution of all rows, and join its results, shaped (lines, row).

    A cdf is dear, so a pool of draws is `_condensed` to a few for each row.
    """
    rows, size, result = replace(rows, seed=None), draws_a_row(rows), np.empty((lines, len(rows)))
    thetas = evenly_spaced(thetas, max(_MOST_DRAWS, _POOL_FOR_EACH * size))
    if rows.integrated and len(thetas) < _MOST_DRAWS:
        thetas = np.tile(thetas, (_MOST_DRAWS // len(thetas), 1))
    scores = special.ndtri((np.arange(len(thetas)) + 0.5) / len(thetas))

    def fill(chunk: slice) -> None:
        etas, rng = rows.etas(thetas, chunk), np.random.default_rng(0)
        for spread in rows.spreads(thetas, chunk):
            etas[spread.parameter] += spread.at(rng.permutation(scores)[:, None])
        for each in _tiers(Predictive(rows, np.arange(chunk.start, chunk.stop), etas), size):
            result[:, each.places] = function(each)

    # Few draws a row leave little work in a chunk, beside the fixed cost of a search.
    in_parallel(fit, fill, rows.chunks(max(len(thetas) // 4, min(size, len(thetas))), least=16))
    return result


def _tiers(whole: Predictive, size: int) -> Iterator[Predictive]:
    """The rows in sets, each condensed to `size` draws, or to more if their means are uncertain."""
    mu = whole.etas["mu"]
    if size >= len(mu):
        yield whole
        return
    moments = {name: np.array([eta.mean(axis=0), eta.std(axis=0)]) for name, eta in whole.etas.items()}
    three = {name: own[:1] for name, own in moments.items()} | {"mu": [[1, -1], [1, 0], [1, 1]] @ moments["mu"]}
    ratios = np.nan_to_num(_uncertainty(replace(whole, etas=three)))
    tiers, counts = np.digitize(ratios, _RATIOS), [size]
    for least in _RATIO_DRAWS:
        counts.append(counts[-1] * min(math.ceil(least / counts[-1]), len(mu) // counts[-1]))
    for tier in np.unique(tiers):
        columns = slice(None) if (tiers == tier).all() else np.flatnonzero(tiers == tier)
        own, wanted = whole.only(columns), replace(whole, etas=moments).only(columns).etas
        few = _matched(_condensed(own.etas, counts[tier]), wanted)
        if tier and (repeats := counts[tier] // counts[tier - 1]) > 1:
            # The mixture of the tier below fades out between the threshold and twice that, so no curve has a step.
            below = _matched(_condensed(own.etas, counts[tier - 1]), wanted)
            share = np.minimum(ratios[columns], 2 * _RATIOS[tier - 1]) / _RATIOS[tier - 1] - 1
            mixed = {name: share * few[name] + (1 - share) * np.tile(below[name], (repeats, 1)) for name in few}
            few = _matched(mixed, wanted)
        yield replace(own, etas=few)


def _condensed(pool: Etas, count: int) -> Etas:
    """`count` of the draws, the same ones in every row, so that their mixture changes smoothly from row to row.

    If they are enough to show the tails of mu's linear predictor, it takes the pool's quantiles, rank for rank.
    """
    starts = np.arange(count) * len(pool["mu"]) // count
    few = {name: eta[starts] for name, eta in pool.items()}
    if count >= _RATIO_DRAWS[-1]:
        runs = np.add.reduceat(np.sort(pool["mu"], axis=0), starts) / np.diff(starts, append=len(pool["mu"]))[:, None]
        np.put_along_axis(few["mu"], few["mu"].argsort(axis=0), runs, axis=0)
    return few


def _matched(few: Etas, moments: Etas) -> Etas:
    """The linear predictors, moved to have the given mean and sd in each row."""
    matched = {}
    for name, (mean, sd) in moments.items():
        centred = few[name] - few[name].mean(axis=0)
        matched[name] = mean + centred / (np.sqrt((centred**2).mean(axis=0)) + _TINY) * sd
    return matched


def _uncertainty(three: Predictive) -> np.ndarray:
    """The sd of each row's mu over that of its noise, from mu at its mean and one sd to each side."""
    values = three.rows.values(three.etas, three.places)
    law = interior(replace(three, etas=three.etas | {"mu": three.etas["mu"][1:2]}))
    with np.errstate(all="ignore"):
        finite = three.rows.model.family.prediction == "mean"
        noise = np.sqrt(law.var()) if finite else (law.ppf(0.84) - law.ppf(0.16)) / 2
        return np.ravel((values["mu"][2] - values["mu"][0]) / 2 * values["trials"] / noise)
