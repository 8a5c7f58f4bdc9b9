"""Averages of a prediction over rows: the one routine behind means, contrasts and marginal effects."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from propreg.errors import PropregError, listed
from propreg.inference.estimated import Estimated
from propreg.predict.quantities import QUANTILE_COST, check_defined, checked_kind, quantity, sole_parameter
from propreg.predict.rows import Effects, Rows, checked_effects, in_parallel
from propreg.predict.variables import with_columns

#: The most rows that a table of averages may have.
MOST_CELLS = 10_000
# Chunks that are worked before their results are summed, since each result is as large as the total.
_CHUNKS_AT_ONCE = 8


def check_cells(*counts: int) -> None:
    if (cells := math.prod(counts)) > MOST_CELLS:
        raise PropregError(
            f"The call asks for {cells:,} averages, and the limit is {MOST_CELLS:,}. Group `by` a factor with fewer "
            "levels, or choose a few values with `at`."
        )


@dataclass(frozen=True)
class Measure:
    """What is averaged: a `kind` of prediction, with `q` for a quantile, and as log-odds if `logit` is set."""

    fit: Estimated
    kind: str
    q: float | None
    effects: Effects
    logit: bool = False

    @classmethod
    def of(cls, fit: Estimated, kind: str | None, q: float | None, population: bool | str) -> "Measure":
        """From the user's arguments."""
        kind, qs = checked_kind(fit.model, kind, q)
        effects = checked_effects(fit.model, population)
        if pd.api.types.is_list_like(q):
            raise PropregError(f"A table is for one quantile, so `q` must be one number, not {q!r}.")
        if qs and (effects is Effects.POPULATION or fit.model.family.support.counts):
            raise PropregError(
                "A table of quantiles needs a continuous response, and population=False or 'typical'. Use "
                "predict(type='quantile') for the others."
            )
        return cls(fit, kind, qs[0] if qs else None, effects)

    def as_log_odds(self) -> "Measure":
        model = self.fit.model
        shares = ("mean", "mu", "quantile", *model.family.masses, "link")
        if model.unbounded or self.kind not in shares or (self.kind == "link" and model.link.name != "logit"):
            raise PropregError(
                f"Odds are those of a proportion, and type={self.kind!r} is none in this model. Use "
                "scale='difference' or 'ratio'."
            )
        # The linear predictor is these log-odds already, with all their digits.
        is_mu = sole_parameter(model, self.kind) == "mu"
        exact = is_mu and model.link.name == "logit" and self.effects is not Effects.POPULATION
        return replace(self, kind="link") if exact or self.kind == "link" else replace(self, logit=True)

    def probes(self, rows: int) -> np.ndarray:
        """The thetas at which averages over this many rows are taken."""
        theta = self.fit.theta
        probes = theta.probes if self.effects is Effects.OWN else theta.probes_without_groups
        return probes(rows, self.effects.cost if self.q is None else QUANTILE_COST)

    def average(self, rows: Rows, shares: sparse.csc_array, thetas: np.ndarray) -> np.ndarray:
        """The sums of the rows' predictions with each line of `shares` for weights, shaped (theta, line)."""
        if unseen := rows.unseen_levels:
            name, levels = next(iter(unseen.items()))
            raise PropregError(
                f"The fit has no effect for {name} = {listed(levels)}. Name fitted levels, or use population=True or "
                "'typical', which stand for no particular level."
            )
        check_defined(self.fit, rows, self.kind)

        def part(chunk: slice) -> np.ndarray:
            values = quantity(rows, thetas, chunk, self.kind, self.q)
            if self.logit:
                low, high = (self.kind not in rows.model.family.masses and rows.model.bounds) or (0, 1)
                values = special.logit((values - low) / (high - low))
                if np.isinf(values).any():
                    raise PropregError(
                        "Odds need means between the bounds, and some of these lie on one, or may be too near it to "
                        "be told apart. Use scale='difference'."
                    )
            return (shares if len(chunks) == 1 else shares[:, chunk]) @ values.T

        chunks = list(rows.chunks(len(thetas)))
        batches = (chunks[i : i + _CHUNKS_AT_ONCE] for i in range(0, len(chunks), _CHUNKS_AT_ONCE))
        return np.transpose(sum(sum(in_parallel(self.fit, part, batch)) for batch in batches))


def shares_within(codes: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
    """Each row's share of its group's weight, shaped (group, row)."""
    totals, counted = np.bincount(codes, weights), weights > 0
    if not totals.all():
        raise PropregError("`weights` are 0 in every row of one group of `by`, which leaves it no average.")
    starts = np.concatenate([[0], np.cumsum(counted)])
    return sparse.csc_array(((weights / totals[codes])[counted], codes[counted], starts), (len(totals), len(codes)))


@dataclass(frozen=True)
class Groups:
    """The groups of fitted rows that `by` makes: its columns' `names`, each group's values, and `shares_within`."""

    names: list[Any]
    keys: list[tuple]
    shares: sparse.csc_array

    @classmethod
    def of(cls, columns: pd.DataFrame, weights: np.ndarray) -> "Groups":
        names, codes = list(columns), np.zeros(len(columns), int)
        if names:
            keyed = columns.reset_index(drop=True)
            codes = keyed.groupby(names, observed=True, dropna=False).ngroup().to_numpy()
        keys = [tuple(row) for row in columns.iloc[np.unique(codes, return_index=True)[1]].to_numpy(object)]
        return cls(names, keys, shares_within(codes, weights))


class FittedRows:
    """The fitted rows, with the variables of `setting` set to one value each, and averages over their groups."""

    def __init__(self, measure: Measure, groups: Groups, setting: Mapping[str, Any]) -> None:
        self.measure, self.groups, self.model = measure, groups, measure.fit.model
        self._setting, self.data = setting, with_columns(self.model.frame.data, setting)
        base = Rows.of(self.model, self.data if setting else None, measure.effects, announce=False)
        self._base = replace(self._complete(base, setting), trials=self.model.response.trials)
        self._thetas = measure.probes(self.model.nobs)

    def _complete(self, rows: Rows, changed: Mapping[str, Any]) -> Rows:
        if len(rows) < self.model.nobs:
            raise PropregError(
                f"With {listed(changed)} changed, the formulas have no value in some rows. Keep `at` within "
                "the range that their terms allow, or leave that variable out with `variables`."
            )
        return rows

    def changed(self, columns: Mapping[str, Any]) -> Rows:
        """The rows with other values. Each stays in its groups, even where a changed variable also names them."""
        if not columns:
            return self._base
        rows = self._complete(
            Rows.of(self.model, with_columns(self.data, columns), Effects.TYPICAL, announce=False), columns
        )
        designs = {}
        for parameter, design in rows.designs.items():
            pairs = zip(self._base.designs[parameter].groups, design.groups, strict=True)
            designs[parameter] = replace(design, groups=tuple(replace(old, values=new.values) for old, new in pairs))
        return replace(self._base, designs=designs)

    def average(self, rows: Rows, factors: np.ndarray | None = None) -> np.ndarray:
        """Shaped (theta, group), with each row's prediction multiplied by its factor."""
        shares = self.groups.shares
        scaled = shares if factors is None else shares @ sparse.diags_array(factors, format="csc")
        return self.measure.average(rows, scaled, self._thetas)

    def average_at(self, columns: Mapping[str, Any]) -> np.ndarray:
        return self.average(self.changed(columns))
