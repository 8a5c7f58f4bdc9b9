"""Responses that are known only to lie in an interval: classes, and rounded or censored values.

Such a row's likelihood is its interval's probability. It is written once, round any continuous family.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numba.cpython.unsafe.numbers import trailing_zeros

from propreg.errors import PropregError
from propreg.families.base import Family
from propreg.families.kernel_tools import Routine
from propreg.families.masses import ENDS
from propreg.families.supports import Bounds, Response, named_rows
from propreg.numerics.block import (
    DATA,
    DIRECT,
    END,
    ETA,
    HIGH,
    INNER,
    KERNEL,
    LOGP,
    LOW,
    NUDGED,
    OUTLIER,
    REST,
    ROWS,
    SCRATCH,
    SIDE,
    SLOPE,
    STRIP,
    VALUE,
)
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, gather, lane_bits, load, store
from propreg.numerics.memory import Pointer, at, call, integers, integers_at, on_stack

#: How many of the response's strips come before those of the intervals.
PLAIN_STRIPS = (LOW - DATA) // STRIP
# The entries of the context: the addresses of the family's two routines; its number of parameters; and whether it has
# a mass at each bound.
_KERNEL, _CONTEXT, _INTERVAL_KERNEL, _INTERVAL_CONTEXT, _PARAMETERS, _HAS_ZERO, _HAS_ONE = range(7)
_BITS = 64


def middles(given: np.ndarray, family: Family, bounds: Bounds) -> np.ndarray:
    """The value that stands for each interval in a plot or a raw residual. It is the finite end of an infinite one."""
    middle, spans = given[:, 0].copy(), np.flatnonzero(given[:, 0] != given[:, 1])
    low, high = np.clip(given[spans], *(bounds or family.support.limits)).T
    low = np.where(np.isinf(low), high, low)
    middle[spans] = low / 2 + np.where(np.isinf(high), low, high) / 2
    # A row that may be any real number says nothing, and stands among the others.
    if (unknown := np.isinf(middle)).any():
        middle[unknown] = 0.0 if unknown.all() else np.median(middle[~unknown])
    return middle


def checked_intervals(given: np.ndarray, family: Family, name: str, index: pd.Index, bounds: Bounds) -> Response:
    """As `Support.check`, for the two columns of interval(low, high)."""
    if family.interval is None or family.support.counts:
        raise family.lacks_intervals()
    spans = given[:, 0] < given[:, 1]
    low, high = bounds or family.support.limits
    if family.support.bounded and (outside := spans & ((given[:, 0] >= high) | (given[:, 1] <= low))).any():
        raise PropregError(
            f"The response {name} lies outside the bounds {low:g} and {high:g} in {named_rows(outside, index)}. Pass "
            "the ends of its scale as bounds=(low, high): for percentages, bounds=(0, 100). Write a row that is "
            "exactly on a bound with equal ends."
        )
    response = family.support.check(middles(given, family, bounds), name, index, bounds)
    return with_intervals(response, given, family, bounds, given)


def with_intervals(
    response: Response, given: np.ndarray, family: Family, bounds: Bounds, fitted: np.ndarray
) -> Response:
    """The response at the middles of the `given` intervals, with those intervals, read as the `fitted` ones are."""
    spans = np.flatnonzero(given[:, 0] != given[:, 1])
    intervals = np.array([response.y, response.y]).T
    intervals[spans] = (given[spans] - response.origin) / response.unit
    for side, bound in enumerate((bounds or (0.0, 1.0)) if family.support.bounded else ()):
        outward = 1 if side else -1
        reaches = spans[outward * (given[spans, side] - bound) >= 0]
        apart = ENDS[side] in family.masses and is_own_class(fitted, side, bound)
        intervals[reaches, side] = np.where(apart & (given[reaches, side] == bound), side, outward * math.inf)
    return replace(response, intervals=intervals)


def is_own_class(given: np.ndarray, side: int, bound: float) -> bool:
    """Whether the lower (0) or upper (1) bound is a class apart from the one beside it, as "absent" is from "0-5%".

    It is so if some rows are exactly on it, and all the intervals that begin there are the same one.
    """
    exact, touches = given[:, 0] == given[:, 1], given[:, side] == bound
    return bool((exact & touches).any()) and len(np.unique(given[touches & ~exact, 1 - side])) == 1


def strips_of(family: Family, response: Response) -> list[np.ndarray]:
    """All the strips that `routine_of` reads."""
    strips = family.support.strips(response)
    if response.intervals is None:
        return strips
    return [*strips, *[np.zeros(len(response.y))] * (PLAIN_STRIPS - len(strips)), *response.intervals.T]


def routine_of(family: Family, intervals: bool) -> Routine:
    """The routine for a response with or without intervals. It is valid while the family lives."""
    if not intervals:
        return family.routine
    addresses = [*family.routine.addresses, *family.interval_routine.addresses]
    return Routine(kernel, np.array([*addresses, len(family.names), *(end in family.masses for end in ENDS)]))


@inlined
def _interval_rows(block: Pointer, count: int, rows: Pointer) -> int:
    """List the rows that are intervals, and say how many they are."""
    found = 0
    for half in range(0, count, _BITS):
        bits = 0
        for i in range(half, min(half + _BITS, count), WIDTH):
            bits |= lane_bits(load(block, LOW + i) < load(block, HIGH + i)) << (i - half)
        while bits:
            rows[found] = half + trailing_zeros(bits)
            found, bits = found + 1, bits & (bits - 1)
    return found


@inlined
def _gather(block: Pointer, inner: Pointer, rows: Pointer, count: int, parameters: int) -> None:
    for j in range(0, count, WIDTH):
        places = at(rows, j)
        for strip in (DATA, DATA + STRIP, DATA + 2 * STRIP, LOW, HIGH, ETA, SIDE):
            store(inner, strip + j, gather(at(block, strip), places))
        for slot in range(0, parameters * STRIP, STRIP):
            store(inner, VALUE + slot + j, gather(at(block, VALUE + slot), places))
            store(inner, REST + slot + j, gather(at(block, REST + slot), places))
        for strip in (END, DIRECT, OUTLIER):
            store(inner, strip + j, 0.0)
    inner[NUDGED] = block[NUDGED]


@inlined
def _copy_answers(row: Pointer, other: Pointer, parameters: int) -> None:
    row[LOGP], row[DIRECT], row[OUTLIER] = other[LOGP], other[DIRECT], other[OUTLIER]
    for strip in range(SLOPE, SLOPE + parameters * STRIP, STRIP):
        row[strip] = other[strip]


@inlined
def _add_answers(row: Pointer, other: Pointer, parameters: int) -> None:
    """Add another outcome's probability to a row's. The log's slopes are averaged by the two outcomes' shares."""
    share = 1 / (1 + math.exp(row[LOGP] - other[LOGP]))
    row[LOGP] = max(row[LOGP], other[LOGP]) + math.log1p(math.exp(-abs(row[LOGP] - other[LOGP])))
    for strip in (DIRECT, OUTLIER):
        row[strip] += share * (other[strip] - row[strip])
    for strip in range(SLOPE, SLOPE + parameters * STRIP, STRIP):
        row[strip] += share * (other[strip] - row[strip])


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    """Run the family's kernel on all rows, and its interval kernel on those that need it.

    A distribution function is dear, so these are packed together in the inner block, and fill as few lanes as they can.
    """
    own, inner, rows = integers(context), at(block, INNER), integers_at(on_stack(ROWS))
    parameters = own[_PARAMETERS]
    if math.isnan(block[SCRATCH]):
        inner[SCRATCH] = math.nan
    call(own[_KERNEL], (block, count, own[_CONTEXT]))
    found = _interval_rows(block, count, rows)
    if not found:
        return 0.0
    padded = -(-found // WIDTH) * WIDTH
    for j in range(found, padded):
        rows[j] = rows[found - 1]
    _gather(block, inner, rows, padded, parameters)
    call(own[_INTERVAL_KERNEL], (inner, padded, own[_INTERVAL_CONTEXT]))
    for j in range(found):
        row = at(block, rows[j])
        if math.isnan(inner[LOGP + j]):
            # The interval is so narrow that its probability is its width times the density at its middle.
            row[LOGP] += math.log(row[HIGH] - row[LOW])
        else:
            _copy_answers(row, at(inner, j), parameters)

    for has_mass, strip, end in ((own[_HAS_ZERO], LOW, -1.0), (own[_HAS_ONE], HIGH, 1.0)):
        if has_mass:
            for j in range(0, padded, WIDTH):
                store(inner, END + j, end)
            call(own[_KERNEL], (inner, padded, own[_CONTEXT]))
            for j in range(found):
                if math.isinf(inner[strip + j]):
                    _add_answers(at(block, rows[j]), at(inner, j), parameters)
    return 0.0
