"""What a summary says of the rows that were set aside, and so of what the estimates describe."""

from collections.abc import Mapping

from propreg.assess.set_aside import discounted
from propreg.inference.estimated import Estimated
from propreg.model.model import Model


def set_aside_notes(fit: Estimated) -> list[str]:
    """A sentence for every fit, and one more if its family was held at the plain one."""
    model = fit.model
    if not model.family.robust:
        return [
            f"No rows were set aside, so the estimates describe all {model.nobs:,}. The {model.family.name} family "
            "has no allowance for outliers, and a wrong value can move them."
        ]
    rows = discounted(fit)
    aside, outer = int(rows.set_aside.sum()), int(rows.outer.sum())
    note = f"No rows were set aside as outliers, so the estimates describe all {model.nobs:,}."
    if aside:
        note = (
            f"{aside:,} of the {model.nobs:,} rows {'was' if aside == 1 else 'were'} set aside as "
            f"{'an outlier' if aside == 1 else 'outliers'}, so the estimates describe the other "
            f"{model.nobs - aside:,} and not the average of all. See outliers() for which."
        )
        if model.family.outliers_move_mean:
            note += f" In the {model.family.name} family the mean still makes room for its outlier component."
    if outer > 1:
        note += f" {outer:,} {'others ' if aside else 'of them '}are widely spread about the fit, and count for less."
    return [note, *_held_notes(model)]


def _held_notes(model: Model) -> list[str]:
    if not model.allowance.held:
        return []
    tails = [each for each in model.family.parameters if each.reduced is not None]
    values = " and ".join(f"{each.name} = {each.reduced:g}" for each in tails)
    if isinstance(model.priors, Mapping) and any(each.name in model.priors for each in tails):
        values += " as far as your priors let it be"
    ties = "" if model.family.support.counts else "; interval(low, high) for classes or rounded values"
    plain = "" if model.unbounded else "; or family='fractional' for the mean alone"
    return [
        f"{model.allowance.held} They are treated as data, not as outliers: the family is held at {values}, where it "
        "has no outlier component. The estimates describe the mean of the rows kept, but the family may not describe "
        f"their spread. Try a covariate that tells the rows apart; a formula for another parameter{ties}{plain}."
    ]
