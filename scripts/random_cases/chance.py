"""The random choices of which a model is made."""

import numpy as np


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng, items):
    return items[rng.integers(len(items))]


def choose(rng, chances):
    """One key of a dict of probabilities, or None with the probability that is left."""
    return [*chances, None][np.searchsorted(np.cumsum(list(chances.values())), rng.random())]


def some_rows(rng, rows, least, most):
    """The positions of a share of the rows from `least` to `most`, and of one row at least."""
    return rng.choice(rows, max(1, int(rows * log_uniform(rng, least, most))), replace=False)


def balanced(rng, rows, levels):
    """A level from 0 up for each row, in a random order."""
    return rng.permutation(rows) % levels
