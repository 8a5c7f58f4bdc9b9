"""The family's parameters for each draw and row, of the fitted data or of new data."""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from propreg.arguments import Data
from propreg.errors import DataWarning, PropregError, listed, warn, warn_unused
from propreg.families.base import Values
from propreg.formula import Design
from propreg.formula.design import GroupTerm
from propreg.formula.table import Table
from propreg.inference.estimated import Estimated
from propreg.model.group_laws import GroupLaw
from propreg.model.model import Model
from propreg.model.predictors import Predictor
from propreg.model.terms import Grouping
from propreg.parallel import libraries

#: Linear predictors by parameter, each shaped (draw, row), or (draw, 1) for a constant.
Etas = dict[str, np.ndarray]
_NUMBERS_A_CHUNK = 2**18
_MOST_THREADS = 4
# The nodes along each axis of an integral over group effects, by the number of axes.
_NODES = (1, 24, 10, 5, 5, 3)
# A wild covariate can take a spread to 0 or infinity, where a law has no value. It stops here, and has a finite square.
_VAST = 1e150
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


class Effects(Enum):
    """Which group effects a prediction holds. The values are those of the argument `population`."""

    #: Those of each row's level.
    OWN = False
    #: All that the population has, integrated over.
    POPULATION = True
    #: None: each is 0.
    TYPICAL = "typical"

    @property
    def cost(self) -> int:
        """Of a row's mean at one draw, for `thinned`. A population's is an integral."""
        return 2 if self is Effects.POPULATION else 1


def checked_effects(model: Model, population: object) -> Effects:
    """The effects that the argument `population` asks for. Without group effects they are all the same."""
    if not isinstance(population, int | np.bool_ | str) or population not in (False, True, "typical"):
        raise PropregError(f"`population` must be False, True or 'typical', not {population!r}.")
    return Effects(population) if model.groupings else Effects.OWN


def warn_if_no_groups(model: Model, population: object) -> None:
    """For a `population` that the user gave, as against one that a caller chose.

    "typical" draws no warning: it is lme4's re.form = NA, which R's packages pass for a model of any kind.
    """
    warn_unused("on a fit without group effects", population=not model.groupings and population is True)


class Spread(NamedTuple):
    """A part of a parameter's linear predictor that is integrated over: its law, and its sd by (draw, row)."""

    parameter: str
    law: GroupLaw
    sd: np.ndarray

    def at(self, scores: np.ndarray) -> np.ndarray:
        """Its quantiles at these normal scores."""
        if self.law.normal:
            return self.sd * scores
        df = self.law.df
        return self.sd * (-np.sign(scores) * special.stdtrit(df, special.ndtr(-np.abs(scores))) * np.sqrt(1 - 2 / df))


@dataclass(frozen=True)
class Rows:
    """Complete rows, ready for a model.

    Attributes
    ----------
    index, positions
        The labels of all rows given, and where the complete ones are among them.
    trials
        For counts, each row's trials, where known.
    seed
        Of the effects that are drawn for levels that the fit has not seen. With None they are integrated over.
    """

    model: Model
    designs: Mapping[str, Design]
    index: pd.Index
    positions: np.ndarray
    trials: np.ndarray | None = None
    effects: Effects = Effects.OWN
    seed: int | None = 0

    @classmethod
    def of(
        cls,
        model: Model,
        newdata: Data | None = None,
        effects: Effects = Effects.OWN,
        trials: bool = False,
        announce: bool = True,
        skip_unseen: bool = False,
        needs_response: bool = False,
    ) -> "Rows":
        """The fitted rows, or those of `newdata`.

        With `trials`, new rows of counts must give theirs. `announce` warns of new levels of a grouping, and
        a row is incomplete if it has a new level of a factor and `skip_unseen` is set, or no response and
        `needs_response` is. A row in an empty cell is incomplete under `announce`, and otherwise has an eta of NaN.
        """
        frame = model.frame
        if newdata is None:
            return cls(model, frame.designs, frame.index, np.arange(model.nobs), model.response.trials, effects)
        if effects is Effects.OWN:
            _check_grouping_columns(model, newdata)
        choices = {"groups": effects is Effects.OWN, "skip_unseen": skip_unseen, "needs_response": needs_response}
        encoded = frame.encoder.encode(newdata, skipped=None, **choices)
        if announce and (lacking := encoded.inestimable).size:
            warn(
                f"The result is NaN for the rows {listed(encoded.index[lacking])}: the fitted data have no such "
                "combination of levels, and its coefficient is aliased.",
                DataWarning,
            )
            encoded = frame.encoder.encode(newdata, skipped=lacking, **choices)
        known = _new_trials(model, newdata, encoded.rows) if trials and model.family.support.counts else None
        rows = cls(model, encoded.designs, encoded.index, encoded.rows, known, effects)
        if announce and (unseen := rows.unseen_levels):
            found = "; ".join(f"{name}: {listed(levels, 10)}" for name, levels in unseen.items())
            warn(
                f"These levels were not in the fitted data, so their effects are drawn from the population. {found}.",
                DataWarning,
            )
        return rows

    @cached_property
    def unseen_levels(self) -> dict[str, tuple[str, ...]]:
        """The levels that the fit has not seen, of each grouping that has any."""
        terms = (pair for predictor in self.model.predictors for pair in self._terms(predictor))
        return {term.name: new for grouping, term in terms if (new := term.levels[len(grouping.term.levels) :])}

    def _terms(self, predictor: Predictor) -> list[tuple[Grouping, GroupTerm]]:
        return [(each, self.designs[predictor.name].groups[each.position]) for each in predictor.groupings]

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def integrated(self) -> bool:
        """Whether `etas` leaves out any effects that a prediction must integrate over."""
        return self.effects is Effects.POPULATION or (self.seed is None and bool(self.unseen_levels))

    def chunks(self, draws: int, least: int = 1) -> Iterator[slice]:
        """Runs of rows small enough that an array over draws and rows fits the processor's cache."""
        length = max(least, _NUMBERS_A_CHUNK // draws)
        return (slice(start, min(start + length, len(self))) for start in range(0, len(self), length))

    def basis_rows(self, predictor: Predictor, chunk: slice) -> np.ndarray:
        """The rows' design in the orthonormal basis; one row for a constant."""
        return np.ones((1, 1)) if predictor.constant else predictor.matrix(self.designs, chunk)

    def etas(self, thetas: np.ndarray, chunk: slice) -> Etas:
        """The linear predictors, with all group effects but the `spreads`."""
        etas = {}
        for predictor in self.model.predictors:
            etas[predictor.name] = predictor.eta(thetas, self.designs, chunk, latent=self.effects is Effects.OWN)
            for grouping, term in self._terms(predictor) if self.seed is not None and self.unseen_levels else ():
                etas[predictor.name] += self._drawn(grouping, thetas, term.index[chunk], term.values[chunk])
        return etas

    def _drawn(self, grouping: Grouping, thetas: np.ndarray, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What the unseen levels add to the linear predictor, shaped (draw, row)."""
        # An sd on its boundary is 0, so the covariance may be singular.
        covariance = grouping.covariance(thetas)
        jitter = 1e-13 * covariance * np.eye(grouping.rank) + 1e-300 * np.eye(grouping.rank)
        root, eta = np.linalg.cholesky(covariance + jitter), np.zeros((len(thetas), len(levels)))
        for level in np.unique(levels[levels >= len(grouping.term.levels)]):
            # A level's own stream gives it the same effect in every chunk.
            rng = np.random.default_rng([self.seed or 0, grouping.hyper.start, level])
            effects = (root @ rng.standard_normal((len(thetas), grouping.rank, 1)))[:, :, 0]
            eta[:, levels == level] = effects * grouping.law.scales(rng, (len(thetas), 1)) @ values[levels == level].T
        return eta

    def spreads(self, thetas: np.ndarray, chunk: slice) -> list[Spread]:
        """The group effects that `etas` leaves out. They are independent; a parameter's normal ones are summed."""
        spreads = []
        for predictor in self.model.predictors if self.integrated else ():
            variances = []
            for grouping, term in self._terms(predictor):
                values = term.values[chunk]
                if self.effects is Effects.OWN:
                    values = values * (term.index[chunk, None] >= len(grouping.term.levels))
                variances.append(np.einsum("nj,sjk,nk->sn", values, grouping.covariance(thetas), values))
            if variances:
                law = predictor.groupings[0].law
                parts = [np.sum(variances, axis=0)] if law.normal else variances
                spreads += [Spread(predictor.name, law, np.sqrt(np.maximum(each, 0))) for each in parts]
        return spreads

    def nodes(self, thetas: np.ndarray, chunk: slice, names: Collection[str]) -> Iterator[tuple[float, Etas]]:
        """Weights and linear predictors that integrate over the `spreads` of these parameters, by Gauss-Hermite."""
        etas = self.etas(thetas, chunk)
        spreads = [each for each in self.spreads(thetas, chunk) if each.parameter in names]
        scores, weights = np.polynomial.hermite_e.hermegauss(_NODES[min(len(spreads), len(_NODES) - 1)])
        for picks in itertools.product(range(len(scores)), repeat=len(spreads)):
            moved = dict(etas)
            for spread, pick in zip(spreads, picks, strict=True):
                moved[spread.parameter] = moved[spread.parameter] + spread.at(scores[pick])
            yield float(np.prod(weights[list(picks)] / weights.sum())), moved

    def values(self, etas: Etas, chunk: slice | np.ndarray) -> Values:
        """The parameters on their natural scales, as the family's law takes them."""
        values = {each.name: each.link.inverse(etas[each.name]) for each in self.model.predictors}
        for name in (each.name for each in self.model.predictors[1:] if each.link.name == "log"):
            values[name] = np.clip(values[name], 1 / _VAST, _VAST)
        return values | {"eta": etas["mu"], "trials": 1.0 if self.trials is None else self.trials[chunk]}

    def to_user(self, y: np.ndarray, chunk: slice | np.ndarray, shift: bool = True) -> np.ndarray:
        """Values of the law on the scale of the response, where counts are proportions. Distances take no shift."""
        response = self.model.response
        return y / self.trials[chunk] if self.trials is not None else response.origin * shift + response.unit * y

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Values of the complete rows, along the last axis, among NaN for the others that were given."""
        if len(self) == len(self.index):
            return values
        result = np.full((*values.shape[:-1], len(self.index)), np.nan)
        result[..., self.positions] = values
        return result

    def labelled(self, columns: Mapping[Any, np.ndarray]) -> pd.DataFrame:
        """The columns on the labels of all rows given, with NaN in the incomplete ones."""
        return pd.DataFrame(self.padded(np.array(list(columns.values()), float)).T, self.index, list(columns))


def _check_grouping_columns(model: Model, newdata: Data) -> None:
    encoder = model.frame.encoder
    in_terms = set(itertools.chain(*encoder.variables.values()))
    for name in encoder.grouping_variables:
        if name not in in_terms and name not in Table(newdata, "newdata").keys:
            raise PropregError(
                f"newdata lacks the column {name!r}, which names each row's group. Add it, or predict for no "
                "particular group: population=True averages over the group effects, and population='typical' sets "
                "them to 0."
            )


def _new_trials(model: Model, newdata: Data, positions: np.ndarray) -> np.ndarray:
    if not model.frame.response.shape[1:]:
        return np.ones(len(positions))
    need = f"This needs each new row's number of trials, so `newdata` must have the counts of {model.endog_names}"
    try:
        trials = model.frame.encoder.response(newdata)[positions].sum(axis=1)
    except PropregError as error:
        raise PropregError(f"{need}; only their sum is used. {error}") from error
    if not ((trials >= 1) & (np.abs(trials - np.round(trials)) < 1e-6)).all():
        raise PropregError(f"{need}, and they must add up to a whole number above 0 in every row.")
    return np.round(trials)
