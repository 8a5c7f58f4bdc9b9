"""Group effects by maximum likelihood, with standard errors, beside glmmTMB and GPBoost; and a million rows."""

from pathlib import Path

import gpboost
import numpy as np
from common import in_new_process, quiet, report, seconds
from group_designs import DESIGNS, glmmtmb_seconds, simulate

import propreg as pr

SCALED = """
import sys, time; sys.path.insert(0, {folder!r})
import propreg as pr
from common import simulate
pr.propreg(*simulate("beta", 1000, groups=50), "beta", method="ml")
formula, data = simulate("beta", {rows}, groups={rows} // 20)
started = time.perf_counter()
pr.propreg(formula, data, "beta", method="ml").bse
print(time.perf_counter() - started)
"""


def by_gpboost(name, data):
    """GPBoost has no correlation between an intercept and a slope, so its `slopes` is the smaller model."""
    groups = data[["g", "h"] if DESIGNS[name].h_levels > 1 else ["g"]].to_numpy()
    slopes = {"group_rand_coef_data": data[["x"]].to_numpy(), "ind_effect_group_rand_coef": [1]}
    model = gpboost.GPModel(group_data=groups, likelihood="beta", **(slopes if name == "slopes" else {}))
    model.fit(y=data.y.to_numpy(), X=np.column_stack([np.ones(len(data)), data.x, data.z]))
    return model.get_coef(std_err=True)


def compare(name):
    data = simulate(name)
    beta, vib = (
        seconds(lambda _, family=family: pr.propreg(DESIGNS[name].formula, data, family, method="ml").bse, repeats)
        for family, repeats in (("beta", 5), ("vib", 5 if name == "small" else 1))
    )
    peer = glmmtmb_seconds(name)
    report(f"{name}: beta, glmmTMB", f"{beta:.4f} s against {peer:.3f} s", peer / beta, at_least=10)
    report(f"{name}: vib, glmmTMB's beta", f"{vib:.4f} s against {peer:.3f} s", peer / vib, at_least=1)
    if name != "small":
        peer = seconds(lambda _: by_gpboost(name, data), 1)
        report(f"{name}: beta, GPBoost", f"{beta:.4f} s against {peer:.3f} s", peer / beta, at_least=2)


def scale():
    runs = [in_new_process(SCALED.format(folder=str(Path(__file__).parent), rows=rows)) for rows in (10**5, 10**6)]
    tenth, whole = (float(printed.split()[0]) for _, _, printed in runs)
    report("ten times the rows and levels", f"{whole:.2f} s against {tenth:.3f} s", whole / tenth, at_most=20)
    report("1,000,000 rows, 50,000 levels", "peak memory in GB", runs[1][1] / 1024, at_most=2)


if __name__ == "__main__":
    quiet()
    for design in DESIGNS:
        compare(design)
    scale()
