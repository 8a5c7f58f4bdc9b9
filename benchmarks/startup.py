"""New processes: the first fit ever, the first with the cache built, and time and memory on large data."""

import os
import tempfile
from pathlib import Path

from common import in_new_process, quiet, report, seconds, simulate

import propreg as pr

HERE = Path(__file__).parent
ROWERS = """import pandas as pd
rowers = pd.read_csv({!r}).query("sport == 'Row'").assign(y=lambda rows: rows.Bfat / 100)
""".format(str(HERE.parent / "data" / "ais.csv"))
OURS = ROWERS + "import propreg as pr; print(pr.propreg('y ~ LBM', rowers))"
BAMBI = ROWERS + (
    "import arviz, bambi; model = bambi.Model('y ~ LBM', rowers, family='beta')\n"
    "print(arviz.summary(model.fit(inference_method='nutpie', chains=4, progressbar=False)))"
)
LARGE = f"import sys; sys.path.insert(0, {str(HERE)!r})\nfrom common import *\n"


def warm(code):
    return min(in_new_process(code)[0] for _ in range(3))


if __name__ == "__main__":
    quiet()
    with tempfile.TemporaryDirectory() as empty:
        script = (HERE.parent / "examples" / "rowers.py").read_text()
        time, _, printed = in_new_process(script, os.environ | {"NUMBA_CACHE_DIR": empty})
    report(
        "first run ever, four families", f"seconds; says it is compiling: {'compiling' in printed}", time, at_most=30
    )
    ours, bambi = warm(OURS), warm(BAMBI)
    report("first fit in a new process", f"{ours:.2f} s; Bambi {bambi:.2f} s", ours / bambi, at_most=0.5)
    imports = warm("import pandas, numba, scipy.special")
    report(
        "the same, beside three imports",
        f"pandas, numba and scipy.special {imports:.2f} s",
        ours / imports,
        at_most=2.5,
    )

    code = "problem = simulate('vib', 100_000); pr.propreg(*simulate('vib', 100)); started = time.time()\n"
    code += "fit = pr.propreg(*problem, seed=1); print(time.time() - started); fit.waic()"
    _, peak, printed = in_new_process(LARGE + code)
    report("vib and WAIC, 100,000 rows", "peak GB", peak / 1024, at_most=1)
    problem, large = simulate("vib", 10_000), float(printed.split()[0])
    usual = seconds(lambda seed: pr.propreg(*problem, seed=seed))
    report("its time a row", f"{large:.1f} s; 10,000 rows {usual:.2f} s", large / usual / 10, at_most=1.3)
    code = "print(pr.propreg(*simulate('beta', 50_000, groups=5000), 'beta', seed=1).converged)"
    time, peak, printed = in_new_process(LARGE + code)
    report(
        "5,000 groups, 50,000 rows", f"{time:.0f} s, converged {printed.split()[0]}; peak GB", peak / 1024, at_most=2
    )
