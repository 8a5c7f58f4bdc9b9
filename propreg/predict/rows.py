"""The family's parameters for each draw and row, of the fitted data or of new data."""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from propreg.errors import DataWarning, PropregError, listed, warn
from propreg.families.base import Values
from propreg.formula import Design
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.model.predictors import Grouping, Predictor
from propreg.parallel import libraries

#: Linear predictors by parameter, each shaped (draw, row), or (draw, 1) for a constant.
Etas = dict[str, np.ndarray]
_NUMBERS_A_CHUNK = 2**18
_MOST_THREADS = 4
_BLAS_LIMITED = threading.Lock()


def in_parallel(fit: Estimated, function: Callable[[slice], Any], chunks: Iterable[slice]) -> list[Any]:
    """The function's result for each chunk. Each thread holds a chunk's arrays, so there are only a few."""
    chunks = list(chunks)
    if len(chunks) < 2:
        return [function(chunk) for chunk in chunks]
    with ExitStack() as stack:
        # BLAS's own threads would spin against ours. Its limit is the process's, so one caller at a time sets it.
        if _BLAS_LIMITED.acquire(blocking=False):
            stack.callback(_BLAS_LIMITED.release)
            stack.enter_context(libraries().limit(limits=1, user_api="blas"))
        pool = stack.enter_context(ThreadPoolExecutor(min(fit.options.threads, _MOST_THREADS)))
        return list(pool.map(function, chunks))


@dataclass(frozen=True)
class Rows:
    """Complete rows, ready for a model.

    Attributes
    ----------
    index, positions
        The labels of all rows given, and where the complete ones are among them.
    trials
        For counts, each row's trials, where known.
    population
        Whether the rows stand for no particular level of any grouping.
    """

    model: Model
    designs: Mapping[str, Design]
    index: pd.Index
    positions: np.ndarray
    trials: np.ndarray | None = None
    population: bool = False
    seed: int = 0

    @classmethod
    def of(
        cls, model: Model, newdata: Any = None, population: bool = False, trials: bool = False, seed: int = 0
    ) -> "Rows":
        """The fitted rows, or those of `newdata`. With `trials`, new rows of counts must give theirs."""
        frame = model.frame
        if newdata is None:
            return cls(model, frame.designs, frame.index, np.arange(model.nobs), model.response.trials, population)
        encoded = frame.encoder.encode(newdata, groups=not population)
        known = _new_trials(model, newdata, encoded.rows) if trials and model.family.support.counts else None
        rows = cls(model, encoded.designs, encoded.index, encoded.rows, known, population, seed)
        rows._announce_unseen()
        return rows

    def _announce_unseen(self) -> None:
        unseen = {
            term.name: term.levels[len(grouping.term.levels) :]
            for predictor in self.model.predictors
            for grouping, term in self._terms(predictor)
        }
        if found := "; ".join(f"{name}: {listed(levels, 10)}" for name, levels in unseen.items() if levels):
            warn(
                f"These levels were not in the fitted data, so their effects are drawn from the population. {found}.",
                DataWarning,
            )

    def _terms(self, predictor: Predictor) -> Iterator[tuple[Grouping, Any]]:
        return zip(predictor.groupings, self.designs[predictor.name].groups if predictor.design else (), strict=True)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def cost(self) -> int:
        """Of a row's mean at one draw, for `thinned`. A population's is an integral."""
        return 2 if self.population else 1

    def chunks(self, draws: int, least: int = 1) -> Iterator[slice]:
        """Runs of rows small enough that an array over draws and rows fits the processor's cache."""
        length = max(least, _NUMBERS_A_CHUNK // draws)
        return (slice(start, min(start + length, len(self))) for start in range(0, len(self), length))

    def basis_rows(self, predictor: Predictor, chunk: slice) -> np.ndarray:
        """The rows' design in the orthonormal basis; one row for a constant."""
        if predictor.design is None:
            return np.ones((1, 1))
        return self.designs[predictor.name].matrix[chunk] @ predictor.basis.inverse

    def etas(self, thetas: np.ndarray, chunk: slice) -> Etas:
        """The linear predictors. They hold the group effects of each row's level, unless `population` is set."""
        etas = {}
        for predictor in self.model.predictors:
            # Computed as (row, draw) and handed over transposed, so that each row's draws lie together in memory.
            eta = (self.basis_rows(predictor, chunk) @ thetas[:, predictor.span].T).T
            if predictor.design is not None and (offset := self.designs[predictor.name].offset) is not None:
                eta += offset[chunk]
            for grouping, term in () if self.population else self._terms(predictor):
                eta += np.einsum("snr,nr->sn", self._effects(grouping, thetas, term.index[chunk]), term.values[chunk])
            etas[predictor.name] = eta
        return etas

    def _effects(self, grouping: Grouping, thetas: np.ndarray, levels: np.ndarray) -> np.ndarray:
        known = len(grouping.term.levels)
        effects = grouping.by_level(thetas)[:, np.minimum(levels, known - 1)]
        if (levels >= known).any():
            root = np.linalg.cholesky(grouping.covariance(thetas))
            for level in np.unique(levels[levels >= known]):
                # A level's own stream gives it the same effect in every chunk.
                rng = np.random.default_rng([self.seed, grouping.hyper.start, level])
                effects[:, levels == level] = (root @ rng.standard_normal((len(thetas), grouping.rank, 1))).mT
        return effects

    def group_sds(self, thetas: np.ndarray, chunk: slice) -> Etas:
        """The sd of the summed group effects that `etas` has left out, for each predictor that has any."""
        return {
            predictor.name: np.sqrt(
                sum(
                    np.einsum("nj,sjk,nk->sn", term.values[chunk], grouping.covariance(thetas), term.values[chunk])
                    for grouping, term in self._terms(predictor)
                )
            )
            for predictor in self.model.predictors
            if predictor.groupings and self.population
        }

    def nodes(self, thetas: np.ndarray, chunk: slice, names: Collection[str]) -> Iterator[tuple[float, Etas]]:
        """Weights and linear predictors that integrate over the population's effects on these parameters."""
        etas = self.etas(thetas, chunk)
        sds = {name: sd for name, sd in self.group_sds(thetas, chunk).items() if name in names}
        points, weights = np.polynomial.hermite_e.hermegauss((1, 24, 10, 5)[min(len(sds), 3)])
        for picks in itertools.product(range(len(points)), repeat=len(sds)):
            moved = {name: etas[name] + points[i] * sd for (name, sd), i in zip(sds.items(), picks, strict=True)}
            yield float(np.prod(weights[list(picks)] / weights.sum())), etas | moved

    def values(self, etas: Etas, chunk: slice | np.ndarray) -> Values:
        """The parameters on their natural scales, as the family's law takes them."""
        values = {each.name: each.link.inverse(etas[each.name]) for each in self.model.predictors}
        return values | {"eta": etas["mu"], "trials": 1.0 if self.trials is None else self.trials[chunk]}

    def to_user(self, y: np.ndarray, chunk: slice | np.ndarray, shift: bool = True) -> np.ndarray:
        """Values of the law on the scale of the response, where counts are proportions. Distances take no shift."""
        response = self.model.response
        return y / self.trials[chunk] if self.trials is not None else response.origin * shift + response.unit * y

    def labelled(self, columns: Mapping[Any, np.ndarray]) -> pd.DataFrame:
        """The columns on the labels of all rows given, with NaN in the incomplete ones."""
        table = np.full((len(self.index), len(columns)), np.nan)
        table[self.positions] = np.column_stack(list(columns.values()))
        return pd.DataFrame(table, self.index, list(columns))


def _new_trials(model: Model, newdata: Any, positions: np.ndarray) -> np.ndarray:
    need = f"This needs each new row's number of trials, so `newdata` must have the counts of {model.endog_names}"
    try:
        trials = model.frame.encoder.response(newdata)[positions].sum(axis=1)
    except PropregError as error:
        raise PropregError(f"{need}; only their sum is used. {error}") from error
    if not ((trials >= 1) & (np.abs(trials - np.round(trials)) < 1e-6)).all():
        raise PropregError(f"{need}, and they must add up to a whole number above 0 in every row.")
    return np.round(trials)
