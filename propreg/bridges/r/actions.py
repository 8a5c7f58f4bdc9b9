"""What R may ask for. Each action takes the model's `Names`, and then R's arguments by name."""

from collections.abc import Callable
from typing import TypeVar

ACTIONS: dict[str, Callable[..., object]] = {}
_Action = TypeVar("_Action", bound=Callable[..., object])


def action(function: _Action) -> _Action:
    """Offer a function to R, under its name."""
    ACTIONS[function.__name__.lstrip("_")] = function
    return function
