"""A small simulation-based calibration. scripts/calibration.py makes the full one."""

from dataclasses import replace

import numpy as np
import pytest
from calibration import KEPT, SETTINGS, replicate, uniformity

REPLICATES = 50
# Bonferroni's 5% over the 190 or so quantities of all settings.
LEAST_P = 0.05 / 190


@pytest.mark.parametrize("name", SETTINGS)
def test_ranks_are_uniform(name):
    # Student's effects and smooths take longer to sample.
    slow = SETTINGS[name].law == "student" or "(x" in name
    assert uniformity([replicate(name, seed) for seed in range(REPLICATES // (1 + slow))]).min() > LEAST_P


@pytest.mark.parametrize(
    ("name", "parameter", "change", "quantity"),
    [
        ("vib", "p", {"span": (0, 1)}, "p"),
        ("beta, (1 | g)", "mu", {"group_sd": 0.1}, "sd(Intercept|g)"),
        ("betabinomial", "phi", {"sd": 0.7}, "phi"),
        ("beta, s(x)", "mu", {"group_sd": 0.01}, "sd(s(x))"),
    ],
)
def test_a_wrong_prior_is_rejected(name, parameter, change, quantity):
    defaults = SETTINGS[name].defaults
    defaults[parameter] = replace(defaults[parameter], **change)
    assert uniformity([replicate(name, seed, defaults) for seed in range(REPLICATES)])[quantity] < LEAST_P


def test_normal_effects_in_place_of_students_are_rejected():
    records = [replicate("beta, Student (1 | g)", seed, law="normal") for seed in range(REPLICATES)]
    assert uniformity(records)["typical effect in sds"] < LEAST_P


def test_the_test_of_uniformity_keeps_its_level():
    ranks = np.random.default_rng(0).integers(KEPT + 1, size=(REPLICATES, 4000))
    pvalues = uniformity([{"ranks": dict(enumerate(row))} for row in ranks])
    assert (pvalues < 0.05).mean() == pytest.approx(0.05, abs=0.012)
