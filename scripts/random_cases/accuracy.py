"""Whether a fit to ample data is wrong."""

import numpy as np
import pandas as pd

#: Rows for each parameter.
AMPLE = 30
#: In standard errors: of one coefficient, and of the linear predictor in a tenth of the rows.
MOST_ERRORS, MOST_CURVE_ERRORS = 5.0, 5.0
#: Under the true model, the best of the posterior draws is this far below the truth's log-likelihood almost never.
MOST_SHORTFALL = {"ml": 1e-4, "nuts": 10.0}


def is_ample(case, fit):
    """Whether the data follow the fitted model, and are enough for its errors to hold."""
    # A basis that cannot follow the true curve is a departure too, if the fit warns of it.
    departs = case.flaws or any(smooth.too_small for smooth in fit.estimate.smooths)
    return not departs and not case.few_levels and fit.nobs >= AMPLE * fit.model.layout.n_estimated


def against_truth(fit, case):
    """How far the fit is from the truth.

    `error` is the largest in standard errors, and `worst` its parameter. `curve` is the error of the linear predictor
    that a tenth of the rows pass, and `shortfall` says by how much the truth's log-likelihood beats the fit's.
    """
    model = fit.model
    # A term that the truth does not name has no effect.
    truth = pd.Series(case.truth).reindex(fit.params.index, fill_value=0.0)
    weights = model.row_weights
    # Frequency weights repeat rows that were drawn once, so the stated errors are off by this factor.
    repeats = 1 if fit.options.weight_type == "sampling" else np.sqrt(weights @ weights / weights.sum())
    errors = ((fit.params - truth) / fit.bse).abs() / repeats
    # A standard error says little of a parameter that can vanish from the model. The likelihood judges those below.
    plain = [each for each in model.predictors if each.parameter.reduced is None]
    judged = plain[:1] if model.family.robust else plain
    # A smooth is centred, and shares its level and its straight part with other terms.
    smoothed = {smooth.predictor.name for smooth in model.penalty.smooths}
    names = [name for each in judged for name in each.names if each.name not in smoothed or name in ("x1", "x2")]
    errors = errors[names].fillna(0)
    found = {"error": errors.max(), "worst": errors.idxmax()}
    if case.eta is not None:
        # The interval is one standard error either side.
        linear = fit.predict(type="link", interval="mean", level=0.6827)
        misses = 2 * (linear.estimate - case.eta[linear.index]) / (linear.upper - linear.lower) / repeats
        found["curve"] = misses.abs().fillna(0).quantile(0.9)
    at_maximum = fit.options.bias is None
    if at_maximum and model.family.density and not (model.groupings or smoothed or model.factor):
        parts = [(each, truth[list(each.names)].to_numpy()) for each in model.predictors]
        theta = np.concatenate([each.link(own) if each.constant else each.basis.root @ own for each, own in parts])
        totals = model.likelihood.each_row(np.vstack([theta, fit.theta.points[::40]]), "logp") @ weights
        found["shortfall"] = (totals[0] - totals[1:].max()) / (weights @ weights / weights.sum())
    return found


def wrongs(found, method):
    """The faults among the findings of `against_truth`."""
    checks = {
        f"{found['worst']} is {{:.1f}} standard errors from the truth": ("error", MOST_ERRORS),
        "the linear predictor is {:.1f} standard errors from the truth": ("curve", MOST_CURVE_ERRORS),
        "the log-likelihood is {:.2f} below the truth's": ("shortfall", MOST_SHORTFALL[method]),
    }
    return [text.format(found[key]) for text, (key, most) in checks.items() if found.get(key, 0) > most]
