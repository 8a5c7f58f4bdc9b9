"""The kind of surface that a model's terms call for."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from propreg.importing import first_use
from propreg.inference.ml.batch import Batch, DirectSurface, Surface
from propreg.model.model import Model


def batch_of(model: Model, pool: ThreadPoolExecutor) -> Batch:
    """The model's fit, as a batch of one."""
    compiled = model.regular_likelihood.in_one_pass and not model.penalty.smooths
    return Batch.of_one(model, None if compiled else partial(_surface, pool=pool))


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
