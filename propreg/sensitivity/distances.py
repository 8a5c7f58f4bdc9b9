"""How far apart two fits are, in their coefficients and in their curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed, unknown
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.predict.quantities import quantity
from propreg.predict.rows import Rows, checked_effects
from propreg.predict.variables import covariates

_GRID, _MOST_PROFILES = 401, 200


def check_fits(**fits: Any) -> None:
    for name, fit in fits.items():
        if not isinstance(fit, Estimated):
            raise PropregError(f"`{name}` must be a fit from `propreg`, not {type(fit).__name__}.")


def at_centre(fit: Estimated, kind: str, newdata: Any = None, population: bool = False) -> np.ndarray:
    """A kind of prediction at the parameters' posterior means, or at their estimates; NaN in an incomplete row."""
    rows = Rows.of(fit.model, newdata, checked_effects(fit.model, population))
    result = np.full(len(rows.index), np.nan)
    result[rows.positions] = quantity(rows, fit.theta.point[None], slice(0, len(rows)), kind)[0]
    return result


def posterior_shift(fit_a: Estimated, fit_b: Estimated) -> pd.DataFrame:
    """How each parameter that the fits share moves from the first to the second.

    Returns
    -------
    By name: the estimates `before` and `after`, their `shift`, `shift_sd` (the shift in the first fit's standard
    deviations), and the second fit's 95% `lower` and `upper`.
    """
    check_fits(fit_a=fit_a, fit_b=fit_b)
    before, after, interval = fit_a.params, fit_b.params, fit_b.conf_int()
    columns = {"before": before, "after": after, "shift": after - before, "shift_sd": (after - before) / fit_a.bse}
    table = pd.DataFrame(columns | {"lower": interval[0], "upper": interval[1]})
    return table.loc[before.index.intersection(after.index, sort=False)].rename_axis("term")


def numeric_covariates(model: Model) -> list[str]:
    """The columns along which a curve can be drawn."""
    encoder, names = model.frame.encoder, covariates(model, offsets=True)
    return [name for name in names if encoder.kinds[name] == "number" and name not in encoder.levels]


def curve_distance(fit_a: Estimated, fit_b: Estimated, variable: str, at: Mapping[str, Any] | None = None) -> float:
    """The area between two fitted curves, over the range of `variable` in the two fits' rows together.

    This is equation 4.2 of Di Brisco, Migliorati and Ongaro (2020). Each curve is the default prediction at the
    parameters' posterior means, on the response's scale and averaged over any group effects.

    Parameters
    ----------
    variable
        A numeric column of the data, such as "LBM" for a term `log(LBM)`.
    at
        Values at which to hold other covariates. The area is averaged over the values that the remaining ones take
        in the fitted rows (in 200 of those, if they differ in more ways than that).

    Examples
    --------
    >>> import propreg as pr
    >>> rowers = pr.load_dataset("ais").query("sport == 'Row'")
    >>> both = rowers, rowers.drop(rowers.index[[15, 29]])
    >>> a, b = (pr.propreg("I(Bfat / 100) ~ LBM", each, "beta", method="ml") for each in both)
    >>> round(curve_distance(a, b, "LBM"), 1)
    0.9
    """
    check_fits(fit_a=fit_a, fit_b=fit_b)
    models = sorted((fit_a.model, fit_b.model), key=lambda model: model.nobs)
    along = [model for model in models if isinstance(variable, str) and variable in numeric_covariates(model)]
    if not along:
        if not (names := dict.fromkeys(name for model in models for name in numeric_covariates(model))):
            raise PropregError(f"These fits have no numeric covariate such as {variable!r}, and so no curve.")
        raise unknown("numeric covariate", variable, names)
    used = dict.fromkeys(name for model in models for name in covariates(model, offsets=True))
    others = [name for name in used if name != variable]
    held = _checked_values(at, others)
    observed = np.concatenate([model.frame.data[variable].to_numpy(float) for model in along])
    grid = np.linspace(np.nanmin(observed), np.nanmax(observed), _GRID)
    profiles, shares = _profiles(models, [name for name in others if name not in held])
    newdata = {name: values.repeat(_GRID) for name, values in profiles.items()} | {variable: np.tile(grid, len(shares))}
    newdata |= {name: [value] * (_GRID * len(shares)) for name, value in held.items()}
    a, b = (at_centre(fit, fit.model.family.prediction, newdata, population=True) for fit in (fit_a, fit_b))
    return float(shares @ np.trapezoid(np.abs(a - b).reshape(-1, _GRID), grid))


def _checked_values(at: Any, names: list[str]) -> Mapping[str, Any]:
    if at is not None and (not isinstance(at, Mapping) or any(np.ndim(each) or pd.isna(each) for each in at.values())):
        raise PropregError(f"`at` must be a dict with one value for each covariate to hold, not {at!r}.")
    for name in at or {}:
        if name not in names:
            raise unknown("covariate in `at`", name, names)
    return at or {}


def _profiles(models: Sequence[Model], names: list[str]) -> tuple[dict[str, Any], np.ndarray]:
    """Combinations of these columns' values, and each one's share of the rows."""
    if not names:
        return {}, np.ones(1)
    model = next((each for each in models if set(names) <= set(each.frame.data)), None)
    if model is None:
        raise PropregError(f"Neither fit has all of the covariates {listed(names)}. Give their values in `at`.")
    data = model.frame.data[names]
    codes = data.groupby(names, observed=True, dropna=False).ngroup().to_numpy()
    firsts, shares = np.unique(codes, return_index=True)[1], np.bincount(codes, model.weights) / model.total_weight
    if len(firsts) > _MOST_PROFILES:
        firsts = firsts[np.searchsorted(shares.cumsum(), (np.arange(_MOST_PROFILES) + 0.5) / _MOST_PROFILES)]
        shares = np.full(_MOST_PROFILES, 1 / _MOST_PROFILES)
    return {name: data[name].array[firsts] for name in names}, shares
