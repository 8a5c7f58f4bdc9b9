"""Write corners.csv: the stable law where it is hardest, with both log-tails and the log-density's slope in alpha.

The points lie next to alpha = 2 and alpha = 1, and in the light tail at the ends of the range of beta.
"""

import itertools
from pathlib import Path

import mpmath as mp
from make_reference import zolotarev

POINTS = [
    *itertools.product((2 - 1e-12, 2 - 1e-6), (0.95, -0.3), (0.5, -4.0, 8.0, -11.0, -13.0, 40.0, -1e6)),
    *itertools.product((1 - 1e-9, 1 + 1e-9), (0.95,), (-1e8, -2.5, 0.0, 50.0)),
    *itertools.product((0.5, 0.53), (-0.95,), (-1e20, 0.9, 0.951, 1.05, 1e20)),
]


def main():
    lines, step = ["alpha,beta,x,logpdf,logcdf,logsf,by_alpha"], mp.mpf("1e-20")
    for alpha, beta, x in POINTS:
        pdf, cdf = zolotarev(alpha, beta, x)
        slope = mp.log(zolotarev(alpha + step, beta, x)[0] / pdf) / step
        values = alpha, beta, x, mp.log(pdf), mp.log(cdf), mp.log(1 - cdf), slope
        lines.append(",".join(repr(float(value)) for value in values))
    Path(__file__).with_name("corners.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
