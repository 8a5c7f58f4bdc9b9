"""Which levels a set of contrasts compares, and what each is called."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from propreg.arguments import as_numbers
from propreg.errors import PropregError, listed, unknown
from propreg.predict.averages import check_cells
from propreg.predict.variables import level_text

#: For a number of levels, the places of the later and the earlier level of each pair.
PAIRINGS: dict[str, Callable[[int], list[tuple[int, int]]]] = {
    "pairwise": lambda count: [(later, earlier) for later in range(count) for earlier in range(later)],
    "reference": lambda count: [(later, 0) for later in range(1, count)],
    "sequential": lambda count: [(later, later - 1) for later in range(1, count)],
}


class Comparison(NamedTuple):
    """Contrasts of means. `weights` is sparse, so that a mean that is NaN spoils only the contrasts that use it."""

    labels: list[Any]
    weights: sparse.csr_array


def combinations(values: Sequence[Sequence[Any]]) -> list[tuple]:
    """Every combination of the variables' values, the first varying fastest, as in emmeans."""
    return [each[::-1] for each in itertools.product(*values[::-1])]


def pair_label(later: str, earlier: str, sign: str) -> str:
    """As "b - a", with brackets about a level that would itself read as arithmetic."""
    return f" {sign} ".join(f"({text})" if re.search(r"[-+*/]", text) else text for text in (later, earlier))


def comparison(compare: Any, values: Sequence[Sequence[Any]], sign: str) -> Comparison:
    """The contrasts that `compare` names, among the `combinations` of these values. `sign` joins a pair's labels."""
    if isinstance(compare, Mapping):
        return _given(compare, combinations(values))
    if not isinstance(compare, str) or compare not in (*PAIRINGS, "interaction"):
        raise unknown("set of contrasts `compare`", compare, [*PAIRINGS, "interaction", "a dict of named weights"])
    if compare != "interaction":
        return _paired(compare, [" ".join(map(level_text, each)) for each in combinations(values)], sign)
    parts = [_paired("pairwise", [level_text(each) for each in own], sign) for own in values]
    check_cells(*(len(part.labels) for part in parts))
    labels = [" by ".join(f"({label})" for label in each) for each in combinations([part.labels for part in parts])]
    weights = functools.reduce(lambda fast, slow: sparse.kron(slow, fast, "csr"), (part.weights for part in parts))
    return Comparison(labels, weights)


def _paired(pairing: str, texts: Sequence[str], sign: str) -> Comparison:
    check_cells(math.comb(len(texts), 2) if pairing == "pairwise" else len(texts))
    pairs = PAIRINGS[pairing](len(texts))
    entries = np.tile([1.0, -1.0], len(pairs)), np.ravel(pairs), np.arange(0, 2 * len(pairs) + 1, 2)
    labels = [pair_label(texts[later], texts[earlier], sign) for later, earlier in pairs]
    return Comparison(labels, sparse.csr_array(entries, (len(pairs), len(texts))))


def _given(compare: Mapping[Any, Any], cells: list[tuple]) -> Comparison:
    if not compare:
        raise PropregError(
            "`compare` is an empty dict. Name some weights, such as {'c against the rest': [-1, -1, 2]}."
        )
    levels, lines = [cell if len(cell) > 1 else cell[0] for cell in cells], []
    for name, given in compare.items():
        if hasattr(given, "keys"):
            if strangers := [level for level in dict(given) if level not in levels]:
                raise unknown(f"level in the weights of {name!r}", strangers[0], levels)
            given = [dict(given).get(level, 0) for level in levels]
        line = as_numbers("compare", given)
        if line.shape != (len(levels),) or not np.isfinite(line).all() or not line.any():
            raise PropregError(
                f"In `compare`, {name!r} must have a finite weight, and not only zeros, for each of the {len(levels)} "
                f"means in this order: {listed(levels, 12)}. A dict from levels to weights will also do."
            )
        lines.append(line)
    return Comparison(list(compare), sparse.csr_array(np.array(lines)))
