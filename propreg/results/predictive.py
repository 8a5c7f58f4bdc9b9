"""The predictive distribution of each row: its law, averaged over the uncertainty in the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from propreg.families.laws import Law, search_quantile
from propreg.results.rows import Etas, Rows

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_CELLS = 24, 1000, 2_000_000
# The log-odds of the doubles nearest to 0 and to 1.
_LOG_ODDS = (-708.0, 36.7)


@dataclass(frozen=True)
class Predictive:
    """An even mixture, over the first axis of `etas`, of the family's law for each row of a chunk."""

    rows: Rows
    chunk: slice
    etas: Etas

    def law(self, columns: Any = slice(None)) -> Law:
        etas = {name: eta if eta.shape[1] == 1 else eta[:, columns] for name, eta in self.etas.items()}
        positions = np.arange(self.chunk.start, self.chunk.stop)[columns]
        return self.rows.model.family.law(self.rows.values(etas, positions))

    def tails(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """P(Y < y), P(Y = y) and P(Y > y), the smaller tail with all its digits."""
        law = self.law()
        upto = law.cdf(y).mean(axis=0)
        at, above = np.broadcast_to(law.mass(y), self.etas["mu"].shape).mean(axis=0), 1 - upto
        if (far := np.flatnonzero(above < 1e-6)).size:
            above[far] = self.law(far).sf(y[far]).mean(axis=0)
        return np.maximum(upto - at, 0), at, above

    def quantile(self, q: float) -> np.ndarray:
        law, shape = self.law(), self.etas["mu"].shape
        if law.discrete:
            trials = self.rows.values(self.etas, self.chunk)["trials"]
            return search_quantile(lambda y: law.cdf(y).mean(axis=0), q, np.zeros(shape[1]), trials, True)
        bounded = self.rows.model.link.name != "identity"
        low, high = _LOG_ODDS if bounded else (None, None)
        to_response = special.expit if bounded else np.asarray

        def gap(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
            # On these scales the cdf is nearly a line, so the search takes a handful of steps.
            share = self.law(columns.astype(int)).cdf(to_response(x)).mean(axis=0)
            return special.ndtri(np.clip(share, 1e-300, 1 - 1e-16)) - special.ndtri(q)

        draws = law.rvs(np.random.default_rng(0), (-(-16 // shape[0]), *shape)).reshape(-1, shape[1])
        draws = np.clip(special.logit(draws), -30, 30) if bounded else draws
        lower, middle, upper = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        sd, columns = np.maximum((upper - lower) / 2, 1e-12 * np.abs(middle) + 1e-290), np.arange(shape[1])
        guess = middle + sd * special.ndtri(q)
        if bounded:
            guess, sd = np.clip(guess, -33, 33), np.clip(sd, 1e-9, 3)
        with np.errstate(all="ignore"):
            bracket = elementwise.bracket_root(gap, guess - sd, guess + sd, xmin=low, xmax=high, args=(columns,))
            root = elementwise.find_root(gap, bracket.bracket, args=(columns,), tolerances={"fatol": 1e-7}).x
        # Only a mass at a bound, or all but one, leaves a quantile without a bracket.
        return np.where(bracket.success, to_response(root), 1.0 * (bracket.f_bracket[0] < 0))


def predictives(rows: Rows, thetas: np.ndarray) -> Iterator[Predictive]:
    """The predictive distribution, a chunk of rows at a time.

    A cdf is dear, so each row takes a subset of the draws, evenly spaced in the order of its own mean. The subset
    is larger the more the parameters' uncertainty matters, which goes with the unknowns per fitted row.
    """
    model, rng = rows.model, np.random.default_rng(0)
    wanted = _MOST_DRAWS if rows.population else 5000 * model.size // model.nobs
    size = min(len(thetas), max(_FEWEST_DRAWS, min(wanted, _MOST_DRAWS, _MOST_CELLS // max(len(rows), 1))))
    thetas = thetas[:: max(1, len(thetas) // (20 * size))]
    ranks = ((np.arange(size) + 0.5) * len(thetas) / size).astype(int)
    normals = {
        name: rng.permutation(special.ndtri((np.arange(len(thetas)) + 0.5) / len(thetas))) for name in rows.designs
    }
    for chunk in rows.chunks(len(thetas)):
        etas = rows.etas(thetas, chunk)
        etas |= {name: etas[name] + sd * normals[name][:, None] for name, sd in rows.group_sds(thetas, chunk).items()}
        if size < len(thetas):
            picks = etas["mu"].argsort(axis=0)[ranks]
            etas = {name: np.take_along_axis(eta, picks, axis=0) for name, eta in etas.items()}
        yield Predictive(rows, chunk, etas)
