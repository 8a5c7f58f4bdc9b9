"""Linear hypotheses R params = q, from text, a dict, a matrix or a pair."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from propreg.errors import PropregError, unknown

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_MOST_BRACKETS = 50


def constraints(given: Any, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """R and q, with a row for each hypothesis."""
    if isinstance(given, str):
        given = [given]
    if isinstance(given, Mapping):
        for name in given.keys() - set(names):
            raise unknown("parameter", name, names)
        given = np.array([[name == each for each in names] for name in given]), list(given.values())
    elif isinstance(given, list | tuple) and given and all(isinstance(each, str) for each in given):
        with np.errstate(all="ignore"):
            forms = np.array([form for text in given for form in _Reader(text, names).hypotheses()])
        given = forms[:, :-1], 0.0 - forms[:, -1]
    paired = isinstance(given, tuple) and len(given) == 2 and np.iterable(given[0])
    expected = (
        f"Give hypotheses as text such as '{names[-1]} = 1', as a matrix R of finite numbers with a column for each of "
        f"the {len(names)} `params`, or as a pair (R, q) with a value for each row of R"
    )
    try:
        matrix = np.atleast_2d(np.asarray(_in_order(given[0] if paired else given, names), dtype=float))
        values = np.broadcast_to(np.asarray(given[1] if paired else 0, dtype=float).ravel(), len(matrix))
    except (TypeError, ValueError) as error:
        raise PropregError(f"{expected}; not {given!r:.200}.") from error
    if matrix.shape[1:] != (len(names),) or not matrix.size:
        raise PropregError(f"{expected}; R has the shape {matrix.shape}.")
    if not (np.isfinite(matrix).all() and np.isfinite(values).all()):
        raise PropregError(f"{expected}; these hold a missing or infinite number.")
    if not (used := matrix.any(axis=1)).all():
        raise PropregError(f"Hypothesis {np.argmin(used) + 1} involves no parameter. Leave it out.")
    return matrix, values


def _in_order(matrix: Any, names: Sequence[str]) -> Any:
    """A Series or DataFrame that is labelled by the parameters is matched by label."""
    if isinstance(matrix, pd.Series | pd.DataFrame) and set(matrix.keys()) == set(names):
        return matrix[list(names)]
    return matrix


class _Reader:
    """Reads "a = b = 0, 2 * (a - c) = 1". A linear form is its coefficients followed by its constant.

    Names hold brackets, commas and signs of their own, so they are matched whole, the longest first.
    """

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text, self.names, self.places = text, names, {name: j for j, name in enumerate(names)}
        known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        end = r"(?![^\s=,+\-*/)])"
        self.tokens = re.findall(rf"(?:{known}){end}|{_NUMBER}{end}|==|[-=,+*/()]|[^\s=,+\-*/]+", text)[::-1]

    def hypotheses(self) -> list[np.ndarray]:
        forms: list[np.ndarray] = []
        while not forms or self._take(","):
            sides = [self._sum(0)]
            while self._take("=", "=="):
                sides.append(self._sum(0))
            forms += list(-np.diff(sides, axis=0)) or sides
        if self.tokens:
            raise self._error(f"{self.tokens[-1]!r} is out of place")
        return forms

    def _take(self, *signs: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in signs else None

    def _sum(self, depth: int) -> np.ndarray:
        form = self._product(depth)
        while self.tokens and self.tokens[-1] in ("+", "-"):
            form = form + self._product(depth)
        return form

    def _product(self, depth: int) -> np.ndarray:
        form = self._factor(depth)
        while sign := self._take("*", "/"):
            other = self._factor(depth)
            if sign == "*" and other[:-1].any():
                form, other = other, form
            if other[:-1].any():
                raise self._error("it is not linear in the parameters")
            form = form * other[-1] if sign == "*" else form / other[-1]
        return form

    def _factor(self, depth: int) -> np.ndarray:
        form, factor = np.zeros(len(self.names) + 1), 1.0
        while sign := self._take("+", "-"):
            factor *= -1 if sign == "-" else 1
        token = self.tokens.pop() if self.tokens else ""
        if token in self.places:
            form[self.places[token]] = 1
        elif re.fullmatch(_NUMBER, token):
            form[-1] = float(token)
        elif token == "(":
            if depth == _MOST_BRACKETS:
                raise self._error(f"its brackets are more than {_MOST_BRACKETS} deep")
            form = self._sum(depth + 1)
            if not self._take(")"):
                raise self._error("a bracket is not closed")
        elif token in ("", "=", "==", ",", "*", "/", ")"):
            raise self._error("a name or a number is missing")
        else:
            raise unknown("parameter", token[:200], self.names)
        return factor * form

    def _error(self, cause: str) -> PropregError:
        return PropregError(
            f"Cannot read the hypothesis {self.text[:200]!r}: {cause}. Write equations in the names of `params`, "
            "separated by commas, such as 'a = 0, 2 * a - b = 1'."
        )
