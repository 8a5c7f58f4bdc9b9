"""The picture of the chains."""

from typing import Any

import numpy as np

from propreg.arguments import several
from propreg.errors import unknown
from propreg.inference.estimated import Estimated
from propreg.inference.mcmc.convergence import measure
from propreg.report.plots import canvas
from propreg.report.plots.canvas import COLOURS, PLAIN

_MOST_TRACES = 16


def trace(fit: Estimated, ax: Any, parameters: Any = None) -> Any:
    """One lane for each parameter, from its least draw to its greatest, which are written at the right."""
    samples, known = fit.theta.samples("plot('trace')"), list(fit.model.names)
    draws, diverging, rhat = fit.model.report(samples.thetas), samples.statistics["diverging"], samples.rhat
    if samples.smooth_sds is not None:
        known, draws = known + fit.model.penalty.sd_names, np.concatenate([draws, samples.smooth_sds], axis=-1)
        rhat = np.r_[rhat, measure(samples.smooth_sds)[0]]
    worst = [known[i] for i in np.sort(np.argsort(-rhat)[:_MOST_TRACES])]
    names = worst if parameters is None else several(parameters)
    for name in names or [parameters]:
        if name not in known:
            raise unknown("parameter", name, known)
    ax, ticks, ends = canvas.axes(ax, 2 * len(names)), [], []
    ax.set_prop_cycle(color=COLOURS[: len(draws)] if len(draws) <= len(COLOURS) else COLOURS)
    for lane, name in enumerate(names):
        values = draws[:, :, known.index(name)].T
        scaled = 0.76 * (values - values.min()) / (np.ptp(values) or 1) - 0.38 - lane
        lines = ax.plot(scaled, linewidth=0.5, alpha=0.75)
        ticks += [-0.38 - lane, 0.38 - lane]
        ends += [f"{values.min():.4g}", f"{values.max():.4g}"]
    ax.set_yticks(-np.arange(len(names)), names, **PLAIN)
    ax.secondary_yaxis("right").set_yticks(ticks, ends, fontsize="x-small")
    ax.set(xlim=(0, draws.shape[1] - 1), ylim=(0.45 - len(names), 0.5))
    legend = [(line, f"Chain {chain}") for chain, line in enumerate(lines[: len(COLOURS)])]
    if (where := np.nonzero(diverging)[1]).size:
        legend.append(
            (ax.plot(where, np.full(len(where), 0.52 - len(names)), "|", color=canvas.OUTLIER)[0], "Divergence")
        )
    some = f" (the {len(names)} with the highest R-hat)" if parameters is None and len(names) < len(known) else ""
    return canvas.finish(ax, "Draw", f"Parameter{some}", legend)
