"""The call: from a formula and a data frame to a fit."""

import inspect
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from propreg.errors import DataWarning, PropregError, unknown, warn, warn_unused, within_memory
from propreg.families import FAMILIES, INFLATABLE, find_family
from propreg.families.base import Family
from propreg.families.masses import ENDS
from propreg.families.supports import Bounds
from propreg.fit import Fit, fitted
from propreg.formula import build_frame
from propreg.inference.options import CLUSTERED, Options, chosen_method
from propreg.inference.weights import weighted
from propreg.model.allowance import MAX_OUTLIERS, Allowance
from propreg.model.choice import suited
from propreg.model.group_laws import chosen_law
from propreg.model.model import Model
from propreg.priors import KINDS, Priors, Published

# On a scale that reaches this far, responses that all lie under 1 are more likely to be proportions already.
_WIDE_SCALE = 10


@within_memory
def propreg(
    formula: str,
    data: Any,
    family: str | Family | None = None,
    *,
    link: str | None = None,
    method: str | None = None,
    backend: str = "nutpie",
    priors: str | Priors | None = None,
    max_outliers: float = MAX_OUTLIERS,
    group_law: str | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    bounds: tuple[float, float] | None = None,
    cov_type: str | None = None,
    groups: Any = None,
    bias: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    target_accept: float | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    **formulas: str | None,
) -> Fit:
    """Fit a regression for a proportion.

    Parameters
    ----------
    formula
        In R's syntax. `y ~ x | z` gives phi the formula `~ z`, and `(1 | g)` is a group effect.
        The response may be `cbind(successes, failures)`, `prop(successes, trials)` or `interval(low, high)`.
    data
        A pandas or polars frame, an Arrow table or a dict of arrays. Rows with a missing value in any formula
        are left out and counted.
    family
        By default the response decides: "vib" strictly inside its bounds, "ordvib" with rows on a bound, "vibb" for
        counts, and "binomial" for only 0s and 1s. The choices are "vib", "fb", "br" or "beta" for a proportion;
        "ordvib", "ordbeta" or "xbetax" for one with exact 0s and 1s; "vibb", "fbb", "betabinomial" or "binomial"
        for `cbind(successes, failures)`; "stable" or "normal" for any real number.
        A `Family` of your own will do too: see `propreg.families.make_family`.
        "fractional" models only the mean, of any proportion or of counts.
    link
        Of the mean: "logit" (the default), "probit", "cloglog", "loglog", "cauchit" or "log".
    method
        "nuts" for a Bayesian fit, or "ml" for maximum likelihood. By default "nuts", except for what only "ml" can
        do: the fractional family, sampling weights, `cov_type` and `bias`.
    backend
        The sampler: "nutpie", or "pymc" if that extra is installed.
    priors
        None for weak defaults that do not depend on units; "published" or `priors.published(g=...)` for the
        paper's; or a dict from reported names to those of `propreg.priors`.
    max_outliers
        The share of the rows that a robust family may set aside, whatever they are: from 0 to under 0.5.
    group_law
        Of the group effects: "normal" or "student". By default "student" in the robust families, so that one odd level
        cannot drag the fit, and "normal" in the others and under the published priors.
    weights, weight_type
        A column's name or an array, and its kind. A row of "frequency" weight w counts as w copies. The scale of
        "sampling" weights does not matter, and errors allow for them. By default whole weights are frequencies.
    bounds
        The ends of the response's scale, such as (0, 100); by default (0, 1).
    cov_type, groups
        Under "ml": "nonrobust" or "expected" for the observed or the expected information; "HC0", "HC1" or "HC3" for
        sandwich errors; "cluster" (a jackknife) or "CR1", with `groups` a column's name or an array, or two of them.
    bias
        Under "ml", for "beta" and "binomial": "reduced" (Firth's, finite under separation) or "corrected".
    draws, tune, chains, target_accept
        The kept and the warm-up iterations of each chain, their number, and NUTS's aim for its acceptance rate.
        With `tune` and `target_accept` left out, a fit that has not converged is run once more with smaller steps.
    cores
        How many threads to use; by default all. The result does not depend on it.
    seed
        The same seed gives the same draws.
    progress
        Whether to show a bar; by default on a terminal or in a notebook, after a second.
    **formulas
        `phi_formula`, `k_formula`, and so on for any parameter of the family, such as "~ sex".
        `zero_formula` and `one_formula` add masses at the bounds to "vib", "fb", "br", "beta" and the counts' families.

    Examples
    --------
    >>> import propreg as pr
    >>> rowers = pr.load_dataset("ais").query("sport == 'Row'")
    >>> fit = pr.propreg("I(Bfat / 100) ~ LBM", rowers, family="vib", seed=1)
    >>> round(float(fit.params["LBM"]), 2)
    -0.04
    """
    first_method = chosen_method(method, cov_type is not None, bias is not None)
    options = Options(first_method, backend, cov_type, draws, tune, chains, cores, target_accept, seed, progress)
    if (cov_type in CLUSTERED) != (groups is not None):
        raise PropregError(
            "cov_type='cluster' and `groups` go together, under method='ml': `groups` names each row's cluster. "
            "For group effects, put a term such as (1 | g) in the formula instead."
        )
    _check_arguments(formulas, link)
    others = {name.removesuffix("_formula"): text for name, text in formulas.items() if text is not None}
    bounds, checked_priors = checked_bounds(bounds), _checked_priors(priors)
    if family is not None:
        _check_parameters(find_family(family), others)
    absorb = bias is None and not _concern_levels(checked_priors)
    frame = build_frame(formula, data, others, weights=weights, clusters=groups, absorb=absorb)
    frame, chosen = suited(frame, family, bounds, checked_priors)
    frame, weight_type = weighted(frame, weight_type)
    method = chosen_method(method, cov_type, bias, weight_type == "sampling", not chosen.density)
    options = replace(options, method=method, weight_type=weight_type, bias=bias)
    _check_parameters(chosen, [name for name in frame.designs if name != "mu"])
    protected = chosen.robust and not isinstance(checked_priors, Published)
    law = chosen_law(group_law, protected, any(design.groups for design in frame.designs.values()))
    allowance = _checked_allowance(max_outliers, protected)
    model = Model(frame, chosen, {"mu": formula} | others, link, bounds, checked_priors, allowance, law)
    _check_sampler_arguments(options)
    _check_published(model)
    _check_scale(model)
    _check_masses(model)
    _check_units(model)
    return fitted(model, options)


def _formula_arguments(family: Family) -> list[str]:
    return [f"{name}_formula" for name in family.names[1:] + ENDS * family.takes_masses]


def _check_arguments(formulas: Mapping[str, Any], link: Any) -> None:
    if "offset" in formulas:
        raise PropregError("There is no argument `offset`. Write it as a term of the formula: y ~ x + offset(o).")
    for name in formulas:
        if not name.endswith("_formula"):
            known = dict.fromkeys(each for family in FAMILIES.values() for each in _formula_arguments(family))
            raise unknown("argument", name, [*list(inspect.signature(propreg).parameters)[:-1], *known])
    if not isinstance(link, str | None):
        raise PropregError(f"`link` must be a link's name, such as 'logit' or 'probit', not {link!r:.200}.")


def _check_parameters(family: Family, names: Any) -> None:
    allowed = _formula_arguments(family)
    for name in names:
        if f"{name}_formula" not in allowed:
            takes = ", ".join(allowed)
            raise PropregError(
                f"The {family.name} family takes no formula for {name}. Its parameters are {', '.join(family.names)}: "
                f"the main formula is for mu"
                + (f", and it takes {takes}." if takes else ".")
                + (f" Masses can be added to {', '.join(INFLATABLE)}." if name in ENDS else "")
            )


def checked_bounds(bounds: Any) -> Bounds:
    if bounds is None:
        return None
    ends: list[Any] = list(bounds) if np.iterable(bounds) and not isinstance(bounds, Mapping) else []
    # A narrow NumPy type would overflow in the arithmetic below.
    ends = [end.item() if isinstance(end, np.generic) else end for end in ends]
    if (
        len(ends) != 2
        or not all(isinstance(end, numbers.Real) for end in ends)
        or not -1e300 < ends[0] < ends[1] < 1e300
    ):
        raise PropregError(
            f"`bounds` must be two finite numbers, the lower first, such as (0, 100); not {bounds!r:.200}."
        )
    return float(ends[0]), float(ends[1])


def _checked_priors(priors: Any) -> Priors | None:
    if isinstance(priors, str):
        if priors != "published":
            raise unknown("set of priors", priors, ["published"])
        return Published()
    if priors is None or isinstance(priors, Published):
        return priors
    if not isinstance(priors, Mapping) or not all(type(prior) in KINDS for prior in priors.values()):
        raise PropregError(
            "`priors` must be 'published' or a dict from names to priors of propreg.priors, such as "
            f"{{'phi': Gamma(2, 0.01)}}; not {priors!r}."
        )
    return dict(priors)


def _checked_allowance(max_outliers: object, protected: bool) -> Allowance:
    if (
        isinstance(max_outliers, bool)
        or not isinstance(max_outliers, numbers.Real)
        or not 0 <= float(max_outliers) < 0.5
    ):
        raise PropregError(
            f"`max_outliers` must be a share from 0 to under 0.5, such as 0.15 for 15%, not {max_outliers!r:.200}."
        )
    if not protected:
        warn_unused("in a plain family or under the published priors", max_outliers=max_outliers != MAX_OUTLIERS)
    return Allowance(max_outliers=float(max_outliers))


def _check_sampler_arguments(options: Options) -> None:
    """`seed` is not among these, since its promise holds: the same seed gives the same result."""
    if options.method == "ml":
        names, usual = ("draws", "tune", "chains", "target_accept"), Options()
        changed = {name: getattr(options, name) != getattr(usual, name) for name in names}
        warn_unused("under method='ml', which does not sample", **changed, progress=options.progress)


def _check_published(model: Model) -> None:
    if isinstance(model.priors, Published) and not any(p.constant and p.link.name == "log" for p in model.predictors):
        warn_unused("on a model with no constant precision or scale", g=model.priors != Published())


def _check_scale(model: Model) -> None:
    if (
        model.bounds is not None
        and model.bounds[0] <= 0
        and model.bounds[1] >= _WIDE_SCALE
        and np.abs(model.endog).max() <= 1
    ):
        warn(
            f"`bounds` is {model.bounds[0]:g} to {model.bounds[1]:g}, but the response {model.endog_names} never "
            "passes 1. If it holds proportions, leave `bounds` out.",
            DataWarning,
        )


def _concern_levels(priors: Priors | None) -> bool:
    """Whether the priors may be about a factor's own coefficients, or the intercept, which is one of its levels."""
    return isinstance(priors, Published) or any(name == "Intercept" or "[" in str(name) for name in priors or ())


def _check_units(model: Model) -> None:
    """A coefficient's variance goes as the inverse square of its column's size, and must fit in a double."""
    for predictor in model.predictors:
        for name, size in zip(predictor.names, np.abs(predictor.basis.root).max(axis=0, initial=0), strict=False):
            if not 1e-120 < size < 1e120:
                raise PropregError(
                    f"The column for {name} has values of about {size:.0e}. Change its units, so that they lie "
                    "between 1e-120 and 1e120."
                )


def _check_masses(model: Model) -> None:
    for end in model.empty_masses:
        bound = (model.bounds or (0, 1))[end == "one"]
        lacked = "failure" if end == "one" else "success"
        where = f"without a {lacked}" if model.family.support.counts else f"at exactly {bound:g}"
        found = f"the response {model.endog_names} has no row {where}"
        if end in model.family.names:
            raise PropregError(f"{end}_formula asks for a mass at {bound:g}, but {found}. Leave {end}_formula out.")
        if model.empty_masses == list(model.family.added_masses):
            warn(f"The {model.family.name} family has a mass at {bound:g}, but {found} to place it by.", DataWarning)
