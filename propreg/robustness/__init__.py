"""Tools that measure what outliers do to a fit, and the simulation study of Di Brisco and others (2020)."""

from propreg.robustness.measures import criteria, predictive_intervals, variance_ratio
from propreg.robustness.report import Study
from propreg.robustness.scenarios import SCENARIOS, contaminate, scenario_rows
from propreg.robustness.simulation import study
from propreg.sensitivity.contamination import perturb
from propreg.sensitivity.distances import curve_distance, posterior_shift
from propreg.sensitivity.divergence import kl_divergence

__all__ = [
    "SCENARIOS",
    "Study",
    "contaminate",
    "criteria",
    "curve_distance",
    "kl_divergence",
    "perturb",
    "posterior_shift",
    "predictive_intervals",
    "scenario_rows",
    "study",
    "variance_ratio",
]
