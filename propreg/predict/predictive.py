"""The predictive distribution of each row: its law, averaged over the uncertainty in the parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from propreg.families.laws import Law, search_quantile
from propreg.inference.estimated import Estimated
from propreg.inference.theta import draw_count, evenly_spaced
from propreg.predict.rows import Etas, Rows, in_parallel

_MOST_DRAWS = 1000
# Of a cdf beside a mean, for `draw_count`; and of one that sums over more than this many trials.
_CDF_COST, _LONG_SUM_COST, _LONG_SUM = 40, 400, 500
# A row whose mean is this uncertain, in sds of its own noise, takes at least this many draws.
_RATIOS, _RATIO_DRAWS = (0.2, 0.6), (0, 64, 500)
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

    def only(self, columns: np.ndarray) -> "Predictive":
        etas = {name: eta if eta.shape[1] == 1 and name != "mu" else eta[:, columns] for name, eta in self.etas.items()}
        return replace(self, places=self.places[columns], etas=etas)

    def law(self) -> Law:
        return self.rows.model.family.law(self.rows.values(self.etas, self.places))

    def tails(self, y: np.ndarray, law_of: Callable[["Predictive"], Law] = law) -> np.ndarray:
        """P(Y < y), P(Y = y) and P(Y > y), shaped (3, draw, row), the smaller tail with all its digits."""
        law = law_of(self)
        upto = law.cdf(y)
        at = upto - law.cdf(y - 1) if law.discrete else law.mass(y)
        parts = np.array(np.broadcast_arrays(upto - at, at, 1 - upto, self.etas["mu"])[:3])
        if (far := np.flatnonzero(parts[2].min(axis=0) < 1e-6)).size:
            law = law_of(self.only(far))
            parts[2][:, far] = law.sf(y[far])
            if law.discrete:
                parts[1][:, far] = law.sf(y[far] - 1) - parts[2][:, far]
        return np.maximum(parts, 0)

    def quantile(self, q: float) -> np.ndarray:
        """On the law's scale."""
        law, shape = self.law(), self.etas["mu"].shape
        if law.discrete:
            trials = self.rows.values(self.etas, self.places)["trials"]
            return search_quantile(lambda y: law.cdf(y).mean(axis=0), q, np.zeros(shape[1]), trials, True)
        zero, one = (np.broadcast_to(getattr(law, end, 0.0), shape).mean(axis=0) for end in ("zero", "one"))
        result = np.where(q <= zero, 0.0, np.where(q > 1 - one, 1.0, np.nan))
        if (inside := np.flatnonzero(np.isnan(result))).size:
            with np.errstate(all="ignore"):
                result[inside] = self._response(self.only(inside)._solve(q))
        return result

    @property
    def _bounded(self) -> bool:
        return self.rows.model.link.name != "identity"

    def _response(self, x: np.ndarray) -> np.ndarray:
        return special.expit(x) if self._bounded else x

    def _gap(self, x: np.ndarray, columns: np.ndarray, q: float) -> np.ndarray:
        # On these scales the cdf is nearly a line, so a search takes a handful of steps.
        share = self.only(columns.astype(int)).law().cdf(self._response(x)).mean(axis=0)
        return special.ndtri(np.clip(share, 1e-300, 1 - 1e-16)) - special.ndtri(q)

    def _solve(self, q: float) -> np.ndarray:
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
        x[columns] = self.only(columns)._bracketed(q)[0]
        return x

    def _bracketed(self, q: float) -> tuple[np.ndarray, np.ndarray]:
        """The quantile and a rough sd, both on the scale of the search."""
        shape, (low, high) = self.etas["mu"].shape, _LOG_ODDS if self._bounded else (None, None)
        draws = interior(self).rvs(np.random.default_rng(0), (-(-16 // shape[0]), *shape)).reshape(-1, shape[1])
        draws = np.clip(special.logit(draws), -30, 30) if self._bounded else draws
        lower, middle, upper = np.sort(draws, axis=0)[(np.array([0.16, 0.5, 0.84]) * len(draws)).astype(int)]
        sd, arguments = np.maximum((upper - lower) / 2, 1e-12 * np.abs(middle) + 1e-290), (np.arange(shape[1]),)
        guess = middle + sd * special.ndtri(q)
        if self._bounded:
            guess, sd = np.clip(guess, -33, 33), np.clip(sd, 1e-9, 3)

        def gap(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return self._gap(x, columns, q)

        found = elementwise.bracket_root(gap, guess - sd, guess + sd, xmin=low, xmax=high, args=arguments)
        root = elementwise.find_root(gap, found.bracket, args=arguments, tolerances={"fatol": _TOLERANCE / 10}).x
        # A quantile has no bracket when it is nearer to a bound than a double can tell.
        return np.where(found.success, root, np.where(found.f_bracket[0] < 0, high or np.inf, low or -np.inf)), sd


def interior(predictive: Predictive) -> Any:
    """The law of a response that is known not to lie on a mass."""
    law: Any = predictive.law()
    return law.parts[-1] if predictive.rows.model.family.masses else law


def draws_a_row(rows: Rows) -> int:
    """How many draws a row's cdf takes."""
    long_sum = rows.trials is not None and rows.trials.max(initial=0) > _LONG_SUM
    return min(_MOST_DRAWS, draw_count(len(rows), _LONG_SUM_COST if long_sum else _CDF_COST))


def over_predictives(
    fit: Estimated, rows: Rows, thetas: np.ndarray, function: Callable[[Predictive], Any], lines: int
) -> np.ndarray:
    """Apply `function` to the predictive distribution of all rows, and join its results, shaped (lines, row).

    A cdf is dear, so each row takes a subset of the draws, evenly spaced in the order of its own mean.
    """
    size, rng = draws_a_row(rows), np.random.default_rng(0)
    thetas, result = evenly_spaced(thetas, max(_MOST_DRAWS, 20 * size)), np.empty((lines, len(rows)))
    scores = special.ndtri((np.arange(len(thetas)) + 0.5) / len(thetas))
    normals = {name: rng.permutation(scores)[:, None] for name in rows.designs}

    def fill(chunk: slice) -> None:
        etas = rows.etas(thetas, chunk)
        etas |= {name: etas[name] + sd * normals[name] for name, sd in rows.group_sds(thetas, chunk).items()}
        for each in _subsets(Predictive(rows, np.arange(chunk.start, chunk.stop), etas), size):
            result[:, each.places] = function(each)

    # Few draws a row leave little work in a chunk, beside the fixed cost of a search.
    in_parallel(fit, fill, rows.chunks(max(len(thetas) // 4, min(size, len(thetas))), least=16))
    return result


def _subsets(whole: Predictive, size: int) -> Iterator[Predictive]:
    count = len(whole.etas["mu"])
    if size >= count:
        yield whole
        return
    order = whole.etas["mu"].argsort(axis=0)

    def ranked(shares: np.ndarray, columns: np.ndarray) -> Predictive:
        picks = order[(shares * count).astype(int)][:, columns]
        etas = {name: eta[picks, columns if eta.shape[1] > 1 else 0] for name, eta in whole.etas.items()}
        return Predictive(whole.rows, whole.places[columns], etas)

    tiers = np.digitize(_uncertainty(ranked(np.array([0.16, 0.5, 0.84]), np.arange(len(whole.places)))), _RATIOS)
    for tier in np.unique(tiers):
        draws = min(count, max(size, _RATIO_DRAWS[tier]))
        yield ranked((np.arange(draws) + 0.5) / draws, np.flatnonzero(tiers == tier))


def _uncertainty(three: Predictive) -> np.ndarray:
    """The sd of each row's mu over that of its noise, from the draws at mu's median and one sd to each side."""
    values = three.rows.values(three.etas, three.places)
    law = interior(replace(three, etas={name: eta[1:2] for name, eta in three.etas.items()}))
    with np.errstate(all="ignore"):
        finite = three.rows.model.family.prediction == "mean"
        noise = np.sqrt(law.var()) if finite else (law.ppf(0.84) - law.ppf(0.16)) / 2
        return np.ravel((values["mu"][2] - values["mu"][0]) / 2 * values["trials"] / noise)
