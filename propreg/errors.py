"""The error and the warnings that users meet."""

import difflib
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class PropregError(ValueError):
    """A mistake in a call or in its data. The message names the cause and the remedy."""


class ResourceError(PropregError):
    """The machine failed a legal call, for lack of memory or by killing a worker. Another try may succeed."""


class ArgumentWarning(UserWarning):
    """An argument has no effect in this call."""


class ConvergenceWarning(UserWarning):
    """A fit, or an estimate drawn from it, cannot be trusted yet."""


class DataWarning(UserWarning):
    """The data hold something that changes what a result means."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> PropregError:
    """The error for a name that is not among `valid`, with the nearest ones first."""
    names = [str(each) for each in valid]
    by_lower_case = {each.lower(): each for each in names}
    near = difflib.get_close_matches(str(name).lower()[:200], by_lower_case, n=3)
    hint = f" Did you mean {' or '.join(repr(by_lower_case[each]) for each in near)}?" if near else ""
    return PropregError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed(names, 80)}.")


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def within_memory(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For a public function: running out of memory becomes an error that says what to ask less of."""

    @functools.wraps(function)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        try:
            return function(*arguments, **options)
        except MemoryError as error:
            size = f" ({error})" if str(error) else ""
        # Raised out here, so that no traceback keeps the arrays alive.
        raise ResourceError(
            f"There is not enough memory for this{size}. Ask for fewer draws, rows, terms or replicates at a time, or "
            "use a machine with more memory."
        )

    return guarded


def all_within_memory(cls: type[_Result]) -> type[_Result]:
    """`within_memory` for each public method and property of a class."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, property) and member.fget is not None:
            setattr(cls, name, member.getter(within_memory(member.fget)))
        elif inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, within_memory(member))
    return cls


def warn_unused(reason: str, **given: object) -> None:
    """Warn of each of these arguments that was given, which is to say is neither None nor False."""
    if names := [f"`{name}`" for name, value in given.items() if value is not None and value is not False]:
        has, it = ("has", "it") if len(names) == 1 else ("have", "them")
        warn(f"{', '.join(names)} {has} no effect {reason}. Leave {it} out.", ArgumentWarning)


def warn(message: str, category: type[Warning]) -> None:
    """Warn, blaming the first caller outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
