"""The robust families as PyMC distributions."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph import Variable

from propreg.distributions import check_parameter
from propreg.errors import PropregError
from propreg.families import FAMILIES
from propreg.families.base import Family
from propreg.families.supports import Response
from propreg.symbolic.ops import Tensor
from propreg.symbolic.variable import family_variable


class _Distribution(pm.distributions.Continuous):
    family: ClassVar[Family]

    def __init_subclass__(cls) -> None:
        # PyMC's metaclass does not let it be inherited.
        cls.rv_op = cls._variable

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> Tensor:
        if observed is not None and not isinstance(observed, Variable):
            values: Any = np.ma.masked_invalid(np.ma.asarray(observed, dtype=float)).compressed()
            if (outside := values[~cls.family.support.inside(Response(values))]).size:
                raise PropregError(
                    f"{cls.__name__} is for values strictly between 0 and 1, but {outside.size:,} of those observed "
                    f"for {name} are not, such as {outside[0]:g}. Divide percentages by 100. For exact 0s and 1s, "
                    "fit with `zero_formula` or `one_formula` in propreg, and extend fit.model.to_pymc()."
                )
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def _variable(cls, *values: Any, size: Any = None, rng: Any = None) -> Tensor:
        return family_variable(cls.family, dict(zip(cls.family.names, values, strict=True)), size, rng)

    @classmethod
    def _checked(cls, *values: Any, **kwargs: Any) -> Tensor:
        values = tuple(each if isinstance(each, Variable) else np.asarray(each, dtype=float) for each in values)
        for name, each in zip(cls.family.names, values, strict=True):
            if not isinstance(each, Variable):
                check_parameter(cls.family, name, each)
        return super().dist(values, **kwargs)


class VIB(_Distribution):
    """The variance-inflated beta: p B(mu, phi k) + (1 - p) B(mu, phi), where B has a mean and a precision.

    Parameters
    ----------
    mu, phi
        The mean, in (0, 1), and the narrow component's precision, above 0.
    p, k
        The wide component's weight, and its precision as a share of phi; both in (0, 1).
    """

    family = FAMILIES["vib"]

    @classmethod
    def dist(cls, mu: Any, phi: Any, p: Any, k: Any, **kwargs: Any) -> Tensor:
        return cls._checked(mu, phi, p, k, **kwargs)


class FB(_Distribution):
    """The flexible beta: two betas of one precision, either side of the mean.

    Parameters
    ----------
    mu, phi
        The mean, in (0, 1), and the components' precision, above 0.
    p, w
        The upper component's weight, and the components' distance as a share of the greatest; both in (0, 1).
    """

    family = FAMILIES["fb"]

    @classmethod
    def dist(cls, mu: Any, phi: Any, p: Any, w: Any, **kwargs: Any) -> Tensor:
        return cls._checked(mu, phi, p, w, **kwargs)


class BR(_Distribution):
    """The beta rectangular: a beta mixed with a uniform of weight alpha (1 - abs(2 mu - 1)).

    Parameters
    ----------
    mu, phi
        The mean, in (0, 1), and the beta's precision, above 0.
    alpha
        The uniform's weight as a share of the greatest that the mean allows, in (0, 1).
    """

    family = FAMILIES["br"]

    @classmethod
    def dist(cls, mu: Any, phi: Any, alpha: Any, **kwargs: Any) -> Tensor:
        return cls._checked(mu, phi, alpha, **kwargs)


class Stable(_Distribution):
    """The alpha-stable distribution in Nolan's S0 form. At alpha = 2 it is the normal with variance 2 sigma ** 2.

    Parameters
    ----------
    mu, sigma
        The location, and the scale, above 0.
    alpha, beta
        The tail index, from 0.5 to 2, and the skewness, from -0.95 to 0.95.
    """

    family = FAMILIES["stable"]

    @classmethod
    def dist(cls, mu: Any, sigma: Any, alpha: Any, beta: Any, **kwargs: Any) -> Tensor:
        return cls._checked(mu, sigma, alpha, beta, **kwargs)
