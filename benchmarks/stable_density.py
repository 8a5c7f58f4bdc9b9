"""Time the stable law against scipy's: `python benchmarks/stable_density.py`. All figures are CPU time on one core."""

import math
import time
import timeit

import numba
import numpy as np
from scipy.stats import levy_stable

from propreg.families.kernel_tools import log_density
from propreg.families.stable import STABLE, Stable
from propreg.numerics.block import DATA, REST, ROWS, SCRATCH, SIZE, STRIP, VALUE
from propreg.numerics.lanes import WIDTH
from propreg.numerics.memory import call, on_stack

POINTS, ALPHA, BETA = 10_000, 1.5, 0.3


def seconds(function, number=1):
    function()
    return min(timeit.repeat(function, timer=time.process_time, number=number, repeat=5)) / number


@numba.njit
def evaluate(kernel, context, y, alphas, betas):
    """Call the kernel as a sampler does: once for each row of `alphas` and `betas`, which have 1 or len(y) columns."""
    block = on_stack(SIZE)
    for step in range(len(alphas)):
        block[SCRATCH] = math.nan
        for start in range(0, len(y), ROWS):
            count = min(ROWS, len(y) - start)
            padded = -(-count // WIDTH) * WIDTH
            for i in range(padded):
                row = start + min(i, count - 1)
                column = min(row, alphas.shape[1] - 1)
                block[DATA + i], block[VALUE + i], block[VALUE + STRIP + i] = y[row], 0.0, 1.0
                block[VALUE + 2 * STRIP + i], block[VALUE + 3 * STRIP + i] = alphas[step, column], betas[step, column]
                block[REST + 2 * STRIP + i] = 2 - alphas[step, column]
            call(kernel, (block, padded, context))


def main():
    rng, table = np.random.default_rng(1), STABLE.context()
    y = Stable(0.0, 1.0, ALPHA, BETA).rvs(rng, (POINTS,))

    def sampler(rows, steps, columns):
        shapes = rng.uniform(1.1, 2, (steps, columns)), rng.uniform(-0.95, 0.95, (steps, columns))
        return seconds(lambda: evaluate(STABLE.kernel.address, table.ctypes.data, y[:rows], *shapes)) / steps

    print("Log-density and gradient, with a new alpha and beta at each evaluation")
    print(f"  40 rows:                      {sampler(40, 50_000, 1) * 1e6:7.2f} us an evaluation")
    print(f"  10,000 rows:                  {sampler(POINTS, 200, 1) / POINTS * 1e9:7.1f} ns a row")
    print(f"  10,000 rows, each its own:    {sampler(POINTS, 20, POINTS) / POINTS * 1e9:7.1f} ns a row")

    law = Stable(0.0, 1.0, rng.uniform(1.1, 2, (500, 1)), rng.uniform(-0.95, 0.95, (500, 1)))
    q, size = rng.random(POINTS), (500, POINTS)
    print("500 draws by 10,000 rows")
    for name, run in {"cdf": lambda: law.cdf(y), "ppf": lambda: law.ppf(q), "rvs": lambda: law.rvs(rng, size)}.items():
        print(f"  {name}:                          {seconds(run) / math.prod(size) * 1e9:7.1f} ns a value")

    ours = seconds(lambda: log_density(STABLE.routine, [y], [0.0, 1.0, ALPHA, BETA]), number=100)
    levy_stable.parameterization = "S0"
    theirs = timeit.timeit(lambda: levy_stable.logpdf(y, ALPHA, BETA), timer=time.process_time, number=1)
    print(f"Log-density of 10,000 points from Python: {ours * 1e3:.3f} ms; scipy {theirs:.1f} s")
    print(f"  {theirs / ours:,.0f} times as fast")


if __name__ == "__main__":
    main()
