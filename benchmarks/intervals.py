"""How often the 95% Wald interval of maximum likelihood covers the true slope, over seeded data sets."""

import sys

import numpy as np
from common import quiet
from scipy import special

import propreg as pr


def coverage(family, n, phi, inflated=0.0, decimals=None, replicates=1000):
    covered, unconverged = 0, 0
    for seed in range(replicates):
        rng = np.random.default_rng([n, seed])
        x = rng.normal(size=n)
        mu, precision = special.expit(-0.5 + 0.5 * x), np.where(rng.random(n) < inflated, phi / 10, phi)
        y = rng.beta(mu * precision, (1 - mu) * precision)
        y = y if decimals is None else np.clip(y.round(decimals), 10.0**-decimals, 1 - 10.0**-decimals)
        fit = pr.propreg("y ~ x", {"x": x, "y": y}, family, method="ml", cores=1)
        low, high = fit.conf_int().loc["x"]
        covered, unconverged = covered + (low < 0.5 < high), unconverged + (not fit.converged)
    return f"{covered / replicates:.1%} ({unconverged} unconverged)"


if __name__ == "__main__":
    quiet()
    replicates = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("vib, 300 rows, 10% inflated:", coverage("vib", 300, 50, inflated=0.1, replicates=replicates))
    for n in (40, 100):
        for phi, decimals in ((30, None), (30, 2), (1000, 2)):
            cells = (
                f"{each} {coverage(each, n, phi, 0, decimals, replicates)}" for each in ("beta", "vib", "fb", "br")
            )
            print(f"{n} clean rows, phi {phi}, decimals {decimals}:", "; ".join(cells), flush=True)
