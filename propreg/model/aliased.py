"""The coefficients that were dropped as aliased, which results list in their places with NaN."""

from propreg.errors import listed
from propreg.formula.aliases import stored_aliases
from propreg.model.model import Model
from propreg.model.predictors import Predictor


def predictor_names(model: Model, predictor: Predictor) -> list[str]:
    """The predictor's names, with the aliased ones or those of a large factor among them."""
    names, prefix = list(predictor.names), "" if predictor is model.predictors[0] else f"{predictor.name}_"
    for alias in stored_aliases(model.frame.encoder.state, predictor.name):
        names.insert(alias["position"], prefix + alias["name"])
    return names if predictor.factor is None else predictor.factor.names_among(names)


def all_names(model: Model) -> list[str]:
    """The index of `params`: the model's names, with the aliased ones among them."""
    fixed = sum(len(predictor.names) for predictor in model.predictors) + model.layout.n_absorbed
    return [*(name for each in model.predictors for name in predictor_names(model, each)), *model.names[fixed:]]


def alias_notes(model: Model) -> list[str]:
    """For the summary."""
    known = set(model.names)
    if not (dropped := [name for name in all_names(model) if name not in known]):
        return []
    return [
        f"{listed(dropped, 12)} {'is' if len(dropped) == 1 else 'are'} aliased, and so dropped (NaN): a combination of "
        "levels has no rows, or one factor is nested in another. The other coefficients take those as 0, and a "
        "combination with no rows has no prediction if it needs one of them."
    ]
