"""`fit.model`: the model, with the members that are there for users and not for the package itself."""

from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from propreg.formula import limits
from propreg.importing import first_use
from propreg.model.aliased import all_names
from propreg.model.model import Model
from propreg.model.prior import JointPrior
from propreg.model.without_rows import ModelWithoutRows
from propreg.numerics.frozen import frozen
from propreg.symbolic import require

if TYPE_CHECKING:
    import pymc


class FittedModel(Model):
    """It has statsmodels' names for the mean's design, and can be handed to PyMC."""

    @cached_property
    def exog(self) -> np.ndarray:
        """The mean's design as the formula gives it. A large factor's columns are written out only for this."""
        design, factor = self.frame.designs["mu"], self.factor
        if factor is None:
            return design.matrix
        limits.check_matrix(self.nobs, len(self.exog_names), "`exog`", "Take the factor's levels from the data.")
        base, indicators = factor.coding["base"], factor.matrix(design)
        kept = np.delete(np.arange(factor.width), [] if base is None else base)
        return frozen(factor.interleaved(design.matrix, indicators[:, kept].toarray()))

    @property
    def exog_names(self) -> list[str]:
        names = self.frame.designs["mu"].names
        return list(names) if self.factor is None else self.factor.names_among(names)

    @property
    def offset(self) -> np.ndarray | None:
        """The sum of the mean's offsets, if it has any."""
        return self.predictors[0].offset

    @property
    def data(self) -> SimpleNamespace:
        """Where statsmodels' `summary_col` looks for the parameters' names."""
        return SimpleNamespace(param_names=list(all_names(self)))

    def to_pymc(self) -> "pymc.Model":
        """A new `pymc.Model` with the same posterior, to sample or extend. It needs the `pymc` extra.

        Its variables are each of `names`; each parameter with a formula, by row; each group effect, such as
        "Intercept|g", by level; and the observed response. A "/" in a name, which PyMC refuses, becomes "÷".
        """
        require("pymc", "to_pymc()")
        with first_use:
            from propreg.symbolic.graph import Graph

        return Graph(self, JointPrior(self)).pymc


class _FittedWithoutRows(ModelWithoutRows, FittedModel):  # type: ignore[misc]
    """Of a fit that was saved with data=False. What needs the rows says that they are absent."""


def as_fitted(model: Model) -> FittedModel:
    """The same model, sharing all that it holds."""
    if isinstance(model, FittedModel):
        return model
    fitted = object.__new__(_FittedWithoutRows if isinstance(model, ModelWithoutRows) else FittedModel)
    vars(fitted).update(vars(model))
    return fitted
