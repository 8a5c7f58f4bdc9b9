"""A regression for proportions as a scikit-learn estimator. It needs the `sklearn` extra."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from propreg.api import propreg
from propreg.errors import PropregError, listed
from propreg.families.base import Family
from propreg.formula.syntax import name_node, parse
from propreg.predict.variables import with_columns
from propreg.priors import Priors

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("propreg.sklearn needs scikit-learn 1.6 or later: pip install 'propreg[sklearn]'") from error

__all__ = ["ProportionRegressor"]

# The estimator's parameters that are no arguments of `propreg`.
_OWN = ("formula", "population", "random_state", "options")


class ProportionRegressor(RegressorMixin, BaseEstimator):
    """`propreg` for pipelines, grid searches and cross-validation.

    Parameters
    ----------
    formula
        The terms, as "~ x + s(z) + (1 | g)"; by default all of X's columns. Those of an array are x0, x1, and so on.
        A left side may give y a name.
    family, method, link, phi_formula, zero_formula, one_formula, bounds, priors, draws, tune, chains, seed
        As in `propreg`. None leaves its default.
    population
        As in `Fit.predict`.
    random_state
        What the seed is drawn from, if `seed` is None.
    options
        A dict of any other arguments of `propreg`, such as {"k_formula": "~ x"}.

    Attributes
    ----------
    fit_
        The `Fit`, with its summary, intervals and tables.
    coef_, intercept_
        The coefficients of the mean's formula, on the link's scale.

    Examples
    --------
    >>> import propreg as pr
    >>> from propreg.sklearn import ProportionRegressor
    >>> ais = pr.load_dataset("ais")
    >>> model = ProportionRegressor("~ LBM + sex", family="beta").fit(ais, ais.Bfat / 100)
    >>> model.predict(ais).shape
    (202,)
    """

    def __init__(
        self,
        formula: str | None = None,
        family: str | Family | None = None,
        method: str = "ml",
        *,
        link: str | None = None,
        phi_formula: str | None = None,
        zero_formula: str | None = None,
        one_formula: str | None = None,
        bounds: tuple[float, float] | None = None,
        priors: str | Priors | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        seed: int | None = None,
        population: bool | str = False,
        random_state: int | np.random.RandomState | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.family, self.method, self.link = formula, family, method, link
        self.phi_formula, self.zero_formula, self.one_formula = phi_formula, zero_formula, one_formula
        self.bounds, self.priors, self.draws, self.tune, self.chains = bounds, priors, draws, tune, chains
        self.seed, self.population, self.random_state, self.options = seed, population, random_state, options

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit y, which is one column, or two of successes and failures. `sample_weight` is `propreg`'s `weights`."""
        if y is None:
            raise PropregError("ProportionRegressor requires y to be passed, but the target y is None.")
        data, response = self._frame(X, reset=True), check_array(y, ensure_2d=False, dtype=float, input_name="y")
        columns = response.T if response.shape[1:] == (2,) else [column_or_1d(response, warn=True)]
        check_consistent_length(data, response)
        formula, names = self._whole_formula(data, len(columns))
        given = {name: each for name, each in self.get_params(False).items() if name not in _OWN and each is not None}
        if self.seed is None and self.random_state is not None:
            given["seed"] = check_random_state(self.random_state).randint(2**31)
        if sample_weight is not None:
            given["weights"] = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
            if not given["weights"].any():
                raise PropregError("Every `sample_weight` is zero, so no rows are left.")
        data = with_columns(data, dict(zip(names, columns, strict=True)))
        fit = propreg(formula, data, **given | dict(self.options or {}))
        if fit.model.frame.n_missing:
            raise PropregError(f"X has NaN in {fit.model.frame.n_missing:,} rows. Put an imputer before this step.")
        others = {name for each in fit.model.predictors[1:] for name in each.names}
        others |= {name for each in fit.model.groupings for name in each.names}
        mean = fit.params[~fit.params.index.isin(others)]
        self.fit_, self.intercept_ = fit, float(mean.get("Intercept", 0.0))
        self.coef_ = mean.drop("Intercept", errors="ignore").to_numpy()
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean of each row, where counts are proportions."""
        check_is_fitted(self)
        predicted = self.fit_.predict(self._frame(X, reset=False), population=self.population).to_numpy(copy=True)
        if (lacking := np.flatnonzero(np.isnan(predicted))).size:
            raise PropregError(
                f"Rows {listed(lacking)} of X have NaN, or lie in a cell that had no fitted rows. Put an imputer "
                "before this step, or use fit_.predict, which gives NaN there."
            )
        return predicted

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R squared, as for any regressor. Counts are taken as proportions."""
        y = np.asarray(y)
        return super().score(X, y[:, 0] / y.sum(axis=1) if y.shape[1:] == (2,) else y, sample_weight)

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame with named columns keeps its factors. Anything else must hold numbers."""
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = (
                X if isinstance(X, pd.DataFrame) else pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
            )
        else:
            frame = pd.DataFrame(validate_data(self, X, reset=reset, dtype=float, ensure_min_samples=2 if reset else 1))
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(frame.shape[1])])
        return frame.set_axis(names, axis=1).reset_index(drop=True)

    def _whole_formula(self, data: pd.DataFrame, columns: int) -> tuple[str, list[str]]:
        """The formula with a left side, and the names under which y's columns join the data."""
        if not isinstance(self.formula, str | None):
            raise PropregError(
                f"`formula` must be text such as '~ x + z', or None for all columns; not {self.formula!r}."
            )
        text = "." if self.formula is None else self.formula.strip().removeprefix("~")
        if (whole := parse(text)).kind == "chain" and whole.tags == ("~",):
            left = whole.children[0]
            parts = left.children if left.kind == "call" and left.value == "cbind" else (left,)
            if len(parts) != columns or any(part.kind != "name" for part in parts):
                raise PropregError(
                    f"The left side {left.text} must only name y's {columns} column(s), since predictions are scored "
                    "against y as it is given. Leave the left side out, and for percentages pass bounds=(0, 100)."
                )
            return text, [part.value for part in parts]
        names = ["y"] if columns == 1 else ["successes", "failures"]
        while data.columns.isin(names).any():
            names = [f"{name}_" for name in names]
        written = ", ".join(name_node(name).text for name in names)
        return f"{written if columns == 1 else f'cbind({written})'} ~ {text}", names
