"""Checks of single arguments, with errors that name them."""

import numbers

from propreg.errors import PropregError, unknown


def whole_number(name: str, value: object, least: int, most: float) -> int:
    """The value as an int, if it is a whole number in the range."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= value <= most or value % 1:  # type: ignore[operator]
        raise PropregError(f"`{name}` must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def probability(name: str, value: object) -> float:
    """The value as a float, if it lies strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise PropregError(f"`{name}` must be a number between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def choice(name: str, value: object, valid: tuple[str, ...]) -> str:
    """The value, if it is one of the valid names."""
    if not isinstance(value, str) or value not in valid:
        raise unknown(name, value, valid)
    return value


def checked_seed(seed: object) -> int | None:
    return None if seed is None else whole_number("seed", seed, 0, 2**64 - 1)
