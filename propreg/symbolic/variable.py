"""A random variable of any family, with the log-density and the rest that PyMC asks of one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import _default_transform, logodds
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from propreg.families.base import Family
from propreg.families.supports import Proportion
from propreg.symbolic.ops import Draws, Tensor, log_density

#: What a variable may be given beside its family's parameters, and what it has otherwise: the first parameter's
#: linear predictor, a count's trials, the response's bounds, and the columns of `Response.intervals`. The rest turn
#: the family's log-density `logp` into `weight * (logaddexp(log_regular + logp, log_stray) - penalty)`: see
#: `model.strays`.
_EXTRAS = {
    "eta": 0.0,
    "trials": 1.0,
    "low": 0.0,
    "high": 1.0,
    "interval_low": 0.0,
    "interval_high": 0.0,
    "weight": 1.0,
    "penalty": 0.0,
    "log_regular": 0.0,
    "log_stray": -math.inf,
}


class FamilyRV(SymbolicRandomVariable):
    """Its inputs are a generator, a size, and a tensor for each of `names`."""

    draws: Draws
    names: tuple[str, ...]

    def rebuild_rv(self, *inputs: Tensor, size: Any = None, rng: Any = None) -> Tensor:
        return family_variable(self.draws.family, dict(zip(self.names, inputs, strict=True)), size, rng)


def family_variable(family: Family, given: Mapping[str, Any], size: Any = None, rng: Any = None) -> Tensor:
    """A variable with these parameters and any of `_EXTRAS`, which all broadcast to `size`."""
    outer = [normalize_rng_param(rng), normalize_size_param(size), *map(pt.as_tensor, given.values())]
    inner = [each.type() for each in outer]
    if rv_size_is_none(outer[1]):
        inner[1], shape = outer[1], pt.broadcast_shape(*inner[2:])
    else:
        shape = tuple(inner[1][i] for i in range(outer[1].type.shape[0]))
    values = _named(tuple(given), inner[2:])
    next_rng, seed = pm.Uniform.dist(0.0, 1.0, rng=inner[0]).owner.outputs
    eta = pt.broadcast_to(values["eta"], shape)
    draws = Draws(family)(seed, eta, values["trials"], *(values[name] for name in family.names))
    if "low" in given:
        draws = _between(draws, values["low"], values["high"])
    op = FamilyRV(
        inputs=inner,
        outputs=[next_rng, draws.astype("int64") if family.support.counts else draws],
        extended_signature=f"[rng],[size],{','.join(['()'] * len(given))}->[rng],()",
        name=family.name,
    )
    op.draws, op.names, op._print_name = Draws(family), tuple(given), (family.name, rf"\operatorname{{{family.name}}}")
    return op(*outer)


def _named(names: Sequence[str], inputs: Sequence[Tensor]) -> dict[str, Tensor]:
    extras = {name: pt.constant(value, dtype="float64") for name, value in _EXTRAS.items()}
    return extras | dict(zip(names, inputs, strict=True))


def _between(share: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """From the unit interval to the bounds, whose ends it meets exactly."""
    return low * (1 - share) + high * share


@_logprob.register(FamilyRV)
def _logp(op: FamilyRV, observed: Sequence[Tensor], _rng: Any, size: Any, *inputs: Tensor, **_: Any) -> Tensor:
    family, values, given = op.draws.family, _named(op.names, inputs), observed[0].astype("float64")
    y, rest, gain = given, values["trials"] - given, 0.0
    if "low" in op.names:
        width = values["high"] - values["low"]
        y, rest = (given - values["low"]) / width, (values["high"] - given) / width
        gain = -pt.log(width) * ((y > 0) & (rest > 0) & pt.eq(values["interval_low"], values["interval_high"]))
    intervals = [values[name] for name in ("interval_low", "interval_high") if name in op.names]
    logp = log_density(family, y, rest, [values[name] for name in family.names], values["eta"], intervals)
    if "log_stray" in op.names:
        logp = pt.logaddexp(values["log_regular"] + logp, values["log_stray"])
    logp = values["weight"] * (logp + gain - values["penalty"])
    if not rv_size_is_none(size) and logp.ndim < size.type.shape[0]:
        logp = logp + pt.zeros(size)
    checks = {}
    for parameter in (each for each in family.parameters if math.isfinite(each.low)):
        name, low, high, value = parameter.name, parameter.low, parameter.high, values[parameter.name]
        # A link can round onto the end of an interval, so those ends are allowed wherever the kernel takes them.
        above = parameter.positive or math.isinf(high)
        checks[f"{name} {'>' if above else '>='} {low:g}"] = value > low if above else value >= low
        if math.isfinite(high):
            checks[f"{name} <= {high:g}"] = value <= high
    return check_parameters(logp, *checks.values(), msg=", ".join(checks))


@_support_point.register(FamilyRV)
def _start(op: FamilyRV, variable: Tensor, _rng: Any, _size: Any, *inputs: Tensor) -> Tensor:
    family, values = op.draws.family, _named(op.names, inputs)
    mu = values[family.names[0]]
    start = pt.round(mu * values["trials"]) if family.support.counts else _between(mu, values["low"], values["high"])
    return pt.broadcast_to(start, variable.shape).astype(variable.dtype)


@_default_transform.register(FamilyRV)
def _transform(op: FamilyRV, _variable: Tensor) -> Any:
    return logodds if op.draws.family.support == Proportion() and "low" not in op.names else None
