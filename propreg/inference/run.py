"""From a model to its estimates, by the engine that the options name. Most are imported when first needed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from propreg.errors import PropregError
from propreg.importing import first_use
from propreg.inference.estimates import Maximum, Samples
from propreg.inference.ml import maximum
from propreg.inference.options import Options
from propreg.inference.robust import narrower, settle
from propreg.model.identification import refuse_unidentified
from propreg.model.model import Model

#: Of chains x draws x (coefficients + group effects): 8 GB of draws.
MOST_NUMBERS_DRAWN = 1_000_000_000


def protected_estimate(model: Model, options: Options) -> tuple[Model, Samples | Maximum]:
    """Choose a robust model's allowance for outliers, and estimate it. Returns the model with that allowance."""
    refuse_unidentified(model)
    if not model.protected:
        return model, estimate(model, options)
    with ThreadPoolExecutor(options.threads) as pool:
        model, choice = settle(model, pool)
    if choice is not None and options.method == "ml" and not model.priors:
        return model, maximum.maximise(model, options, choice)
    while True:
        result = estimate(model, options)
        if (instead := narrower(model, _representative(result))) is None:
            return model, result
        model = instead


def _representative(result: Samples | Maximum) -> np.ndarray:
    """One theta that fits as the estimate does. Chains in different modes have a mean that fits like none of them."""
    if isinstance(result, Maximum):
        return result.theta
    with first_use:
        from propreg.inference.mcmc.nuts import APART_RHAT

    if result.rhat.max() > APART_RHAT:
        return result.thetas[result.statistics["lp"].mean(axis=1).argmax()].mean(axis=0)
    return result.thetas.mean(axis=(0, 1))


def estimate(model: Model, options: Options) -> Samples | Maximum:
    """The estimate of a model under the allowance that it has."""
    if options.method == "ml":
        if model.priors:
            raise PropregError("`priors` have no part in method='ml'. Leave them out, or use method='nuts'.")
        return _maximised(model, options)
    if not model.family.density:
        raise model.family.lacks_density("method='nuts'")
    # nutpie keeps some twenty statistics of its own for each draw.
    if (numbers := options.chains * options.draws * (model.size + 20)) > MOST_NUMBERS_DRAWN:
        raise PropregError(
            f"{options.chains} chains of {options.draws:,} draws of {model.size:,} unknowns pass the limit of "
            f"{MOST_NUMBERS_DRAWN:,} stored numbers. Ask for fewer `draws` or `chains`."
        )
    # Where nutpie finds no room it ends the process, so the room is asked for here, where a MemoryError can be raised.
    np.empty(numbers)
    with first_use:
        if options.backend == "pymc":
            from propreg.inference.mcmc.pymc_backend import sample
        else:
            from propreg.inference.mcmc.nuts import sample

    return sample(model, options)


def _maximised(model: Model, options: Options) -> Maximum:
    if not (model.groupings or model.factor):
        return maximum.maximise(model, options)
    with first_use:
        if model.groupings:
            from propreg.inference.ml.laplace.fit import maximise
        else:
            from propreg.inference.ml.absorbed.fit import maximise

    return maximise(model, options)
