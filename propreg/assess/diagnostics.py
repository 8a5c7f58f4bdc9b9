"""Modern and classical checks of the chains, with a verdict in plain words."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from propreg.assess import classical
from propreg.errors import listed
from propreg.importing import first_use
from propreg.inference.estimated import Estimated
from propreg.inference.mcmc.convergence import LEAST_ESS_A_CHAIN, MOST_RHAT

# With a test for each parameter and chain, some fail at 5% by chance. The verdict allows this rate over all of them.
_FALSE_ALARMS = 0.01
_MOST_DEPENDENCE = 5


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """What `Fit.diagnostics` found. Printing it shows `table` and `verdict`.

    Attributes
    ----------
    table
        By parameter: `r_hat`, `ess_bulk`, `ess_tail` and `mcse` (of the mean); the worst chain's `geweke_z` and
        `heidelberger_p`; and, for the chains end to end, `raftery_burn`, `raftery_draws` and `raftery_dependence`.
    chains
        By parameter and chain: `geweke_z`, `heidelberger_p`, `heidelberger_discard`, `halfwidth`, and
        `halfwidth_passed`, which says whether that is within a tenth of the mean.
    divergences, converged, verdict
        The number of divergent draws, the fit's `converged`, and all of it in words.
    """

    table: pd.DataFrame
    chains: pd.DataFrame
    divergences: int
    converged: bool
    verdict: str

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.4g}'.format)}\n\n{textwrap.fill(self.verdict, 100)}"


def diagnostics(fit: Estimated) -> Diagnostics:
    """See `Fit.diagnostics`."""
    with first_use:
        from arviz_stats.base import array_stats

    samples, names = fit.theta.samples("diagnostics()"), list(fit.model.names)
    draws = np.ascontiguousarray(np.moveaxis(fit.model.report(samples.thetas), 2, 0))
    index = pd.MultiIndex.from_product([names, range(draws.shape[1])], names=["parameter", "chain"])
    with np.errstate(all="ignore"):
        tests = [(classical.geweke(x), *classical.heidelberger_welch(x)) for x in draws.reshape(len(index), -1)]
        modern = {"ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)), "mcse": array_stats.mcse(draws)}
    chains = pd.DataFrame(tests, index, ["geweke_z", "heidelberger_p", "heidelberger_discard", "halfwidth"])
    kept = zip(draws.reshape(len(index), -1), chains["heidelberger_discard"].fillna(0), strict=True)
    chains["halfwidth_passed"] = chains["halfwidth"] <= [abs(x[int(start) :].mean()) / 10 for x, start in kept]

    table = pd.DataFrame({"r_hat": samples.rhat, "ess_bulk": samples.ess} | modern, names)
    scores = chains["geweke_z"].to_numpy().reshape(len(names), -1)
    table["geweke_z"] = scores[np.arange(len(names)), np.abs(scores).argmax(axis=1)]
    table["heidelberger_p"] = chains["heidelberger_p"].to_numpy().reshape(len(names), -1).min(axis=1)
    table[["raftery_burn", "raftery_draws", "raftery_dependence"]] = [classical.raftery_lewis(x.ravel()) for x in draws]
    verdict = " ".join([_modern_verdict(fit, table), _classical_verdict(table, fit.converged, *draws.shape[1:])])
    return Diagnostics(table, chains, int(samples.statistics["diverging"].sum()), fit.converged, verdict)


def _modern_verdict(fit: Estimated, table: pd.DataFrame) -> str:
    if not fit.converged:
        return fit.convergence_message
    text = (
        f"The chains have converged: every R-hat is under {MOST_RHAT}, the bulk effective sample size is at least "
        f"{fit.theta.samples().least_ess:,.0f}, and no draw diverged."
    )
    if len(thin := table.index[table["ess_tail"] < LEAST_ESS_A_CHAIN * fit.options.chains]):
        text += f" The ends of the intervals for {listed(thin)} rest on few effective draws; more `draws` would help."
    return text


def _classical_verdict(table: pd.DataFrame, converged: bool, chains: int, length: int) -> str:
    level = _FALSE_ALARMS / (2 * chains * len(table))
    drifting = table.index[(2 * special.ndtr(-table["geweke_z"].abs()) < level) | (table["heidelberger_p"] < level)]
    if len(drifting):
        text = f"The Geweke or Heidelberger-Welch test finds a drift in {listed(drifting)}: see plot('trace')."
    elif table[["geweke_z", "heidelberger_p"]].isna().any(axis=None):
        text = "Some chains are too short or too still for the Geweke and Heidelberger-Welch tests."
    else:
        text = "The Geweke and Heidelberger-Welch tests find no drift beyond chance."
        text += "" if converged else " They see one chain at a time and can miss a slow drift, so that is no defence."
    if table["raftery_draws"].isna().all():
        return f"{text} The Raftery-Lewis test needs {classical.INDEPENDENT:,} moving draws in all, and was not run."
    text += (
        f" By Raftery and Lewis, placing every 2.5% point to within 0.5% takes {table['raftery_draws'].max():,.0f} "
        f"draws, and there are {chains * length:,}."
    )
    if len(sticky := table.index[table["raftery_dependence"] > _MOST_DEPENDENCE]):
        text += f" The draws of {listed(sticky)} are strongly dependent in the lower tail."
    return text
