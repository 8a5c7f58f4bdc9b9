"""Maximum likelihood from a formula to standard errors, with 10 coefficients, beside statsmodels' BetaModel."""

import tracemalloc

from common import quiet, report, seconds, simulate
from statsmodels.othermod.betareg import BetaModel

import propreg as pr


def ours(formula, data, family="beta", repeats=7):
    return seconds(lambda _: pr.propreg(formula, data, family, method="ml").bse, repeats)


if __name__ == "__main__":
    quiet()
    for n, target in ((1000, 2), (100_000, 10), (1_000_000, 10)):
        formula, data = simulate("beta", n, 9)
        time = ours(formula, data)
        peer = seconds(lambda _, f=formula, d=data: BetaModel.from_formula(f, d).fit(disp=0).bse, 1 if n > 1e5 else 5)
        report(f"beta, {n:,} rows", f"{time:.4f} s; statsmodels {peer:.3f} s", peer / time, at_least=target)
    for truth in ("vib", "beta"):
        robust = ours(*simulate(truth, n, 9), "vib", 1)
        report(
            f"vib on {n:,} {truth} rows", f"{robust:.3f} s; statsmodels' beta {peer:.3f} s", peer / robust, at_least=1
        )
    formula, data = simulate("beta", 10 * n, 9)
    larger = ours(formula, data, repeats=1)
    report("beta, 10,000,000 rows", f"{larger:.2f} s; time a row, against 1,000,000", larger / time / 10, at_most=1.3)
    tracemalloc.start()
    design = pr.propreg(formula, data, "beta", method="ml").model.exog.nbytes
    peak = tracemalloc.get_traced_memory()[1]
    report("its peak memory", f"{peak / 1e6:,.0f} MB, in design matrices", peak / design, at_most=4)
