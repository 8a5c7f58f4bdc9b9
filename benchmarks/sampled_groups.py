"""The whole posterior of a mixed beta model by NUTS, beside glmmTMB's point estimate. It needs R with glmmTMB."""

from common import report, timed
from group_designs import DESIGNS, glmmtmb_seconds, simulate

import propreg as pr

for name in ("slopes", "crossed"):
    formula, data = DESIGNS[name].formula, simulate(name)
    runs = timed(lambda seed, formula=formula, data=data: pr.propreg(formula, data, "beta", seed=seed), repeats=1)
    (ours, fit), theirs = runs[0], glmmtmb_seconds(name)
    assert fit.converged
    detail = f"{ours:.2f} s, least ESS {fit.estimate.ess.min():.0f}; glmmTMB {theirs:.2f} s"
    report(f"NUTS on {name}", detail, ours / theirs, at_most=1)
