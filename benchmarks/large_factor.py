"""A fixed factor with thousands of levels, beside the same fit without it. `nuts` as an argument adds the sampler."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_new_process, quiet, report, seconds
from scipy.special import expit

import propreg as pr


def panel(rows, levels):
    rng = np.random.default_rng(rows)
    x, z, g = rng.normal(size=rows), rng.normal(size=rows), rng.integers(levels, size=rows)
    mu = expit(-0.5 + 0.4 * x + 0.2 * z + rng.normal(0, 0.5, levels)[g])
    return pd.DataFrame({"y": rng.beta(30 * mu, 30 * (1 - mu)), "x": x, "z": z, "g": pd.Categorical(g)})


def by_ml(formula, data, family):
    return seconds(lambda _: pr.propreg(formula, data, family, method="ml").bse, repeats=1)


def by_nuts(formula, data, family):
    started = time.perf_counter()
    assert pr.propreg(formula, data, family, seed=1).converged
    return time.perf_counter() - started


def main():
    quiet()
    data = panel(50_000, 2_000)
    cases = [(by_ml, family) for family in ("beta", "fractional", "vib")] + [(by_nuts, "beta")] * ("nuts" in sys.argv)
    for method, family in cases:
        without, whole = (method(formula, data, family) for formula in ("y ~ x + z", "y ~ x + z + g"))
        label = f"{family} {method.__name__.replace('_', ' ')}, 2,000 levels"
        report(label, f"{whole:.3f} s; {without:.3f} s without them", whole / without, at_most=50)
    for family in ("beta", "fractional"):
        small, large = (by_ml("y ~ x + z + g", panel(rows, rows // 20), family) for rows in (100_000, 1_000_000))
        report(
            f"{family}, 10 times the size",
            f"{large:.2f} s for 1,000,000 rows and 50,000 levels",
            large / small,
            at_most=15,
        )
        code = (
            f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); from large_factor import panel, pr\n"
            f"pr.propreg('y ~ x + z + g', panel(1_000_000, 50_000), {family!r}, method='ml').predict(interval='mean')"
        )
        report(
            f"{family}, peak memory",
            "GB for that fit and its rows' intervals",
            in_new_process(code)[1] / 1024,
            at_most=2,
        )


if __name__ == "__main__":
    main()
