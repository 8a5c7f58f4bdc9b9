"""A quick search of any model's likelihood, on the kind of surface that its terms call for."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from propreg.importing import first_use
from propreg.inference.ml.optima import DirectSurface, Surface, roughly_best_on
from propreg.inference.optimise import Optimum
from propreg.model.model import Model


# A trial step may overflow. Its value is then not finite, and the search turns it down.
@np.errstate(all="ignore")
def rough_optimum(model: Model, starts: Sequence[np.ndarray], pool: ThreadPoolExecutor) -> Optimum:
    """The highest optimum from these starts, found just well enough to compare it with another. Its x is theta."""
    return roughly_best_on(_surface(model, pool), model, starts)


def _surface(model: Model, pool: ThreadPoolExecutor) -> Surface:
    if model.groupings:
        with first_use:
            from propreg.inference.ml.laplace.surface import MarginalSurface

        return MarginalSurface(model)
    if model.factor:
        with first_use:
            from propreg.inference.ml.absorbed.surface import ProfileSurface

        return ProfileSurface(model, pool)
    return DirectSurface(model, pool)
