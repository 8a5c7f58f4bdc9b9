"""Whole calls of propreg() from R, beside betareg and glmmTMB: `python benchmarks/from_r.py [CASE ...]`.

It needs Rscript on the PATH, with reticulate, betareg and glmmTMB.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import report, with_r_package

HERE = Path(__file__).parent
#: What each case is, its peer, and how many times as fast it should be.
CASES = {
    "1000": ("1,000 rows", "betareg", 3),
    "100000": ("100,000 rows", "betareg", 20),
    "slopes": ("10,000 rows, (1 + x | g)", "glmmTMB", 10),
    "crossed": ("20,000 rows, crossed", "glmmTMB", 10),
    "large": ("100,000 rows, 5,000 groups", "glmmTMB", 10),
}

with tempfile.TemporaryDirectory() as library:
    environment = with_r_package(library)
    for case in sys.argv[1:] or CASES:
        numbers = subprocess.check_output(["Rscript", HERE / "from_r.R", case], env=environment, text=True).split()[1:]
        (label, peer, target), (ours, theirs, distance) = CASES[case], map(float, numbers)
        detail = f"{ours:.4f} s, {peer} {theirs:.3f} s; {distance:.1g} se apart"
        report(label, detail, theirs / ours, at_least=target)
