"""The sizes past which a formula is refused, before the work is done or the memory is taken."""

from propreg.errors import PropregError

LIMITS = {
    "characters": 50_000,
    "levels of nesting": 60,
    "terms": 10_000,
    "variables in one interaction": 30,
    "pairs of terms in one product": 30_000,
    "terms formed during expansion": 150_000,
    "columns": 10_000,
    "cells (rows times columns)": 1_000_000_000,
    "group effects": 100,
    "constants in one vector": 10_000,
    "constants in all": 300_000,
    "degrees of a polynomial or spline": 30,
    "columns of one spline": 1_000,
    "basis functions in one smooth": 400,
    "basis functions in all its smooths": 1_500,
    "levels under sum or Helmert contrasts": 2_000,
    "levels under polynomial contrasts": 20,
}


def check(what: str, count: float, where: str, remedy: str = "Use a smaller model.") -> None:
    """Refuse `count` of `what` if that is past its limit."""
    if count > LIMITS[what]:
        found = f"{count:,.0f}" if count < 10**18 else "far too many"
        raise PropregError(f"{where} has {found} {what}; the limit is {LIMITS[what]:,}. {remedy}")


def check_matrix(rows: int, columns: float, where: str, remedy: str = "Use a smaller model.") -> None:
    """Refuse a matrix that is too wide or too large."""
    check("columns", columns, where, remedy)
    check("cells (rows times columns)", rows * columns, where, remedy)
