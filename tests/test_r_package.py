"""Run the R package's own tests. Continuous integration runs them through .ci/r.sh, and so skips this."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DESCRIPTION = (ROOT / "r" / "propreg" / "DESCRIPTION").read_text()
SUGGESTS = re.search(r"Suggests:(.*?)\n\S", DESCRIPTION, re.DOTALL)[1]
PACKAGES = ["reticulate", *(each.split()[0] for each in SUGGESTS.split(","))]


def test_the_r_package(tmp_path):
    if os.environ.get("PROPREG_SKIP_R"):
        pytest.skip("PROPREG_SKIP_R is set, so the R package's tests are left to .ci/r.sh")
    if (rscript := shutil.which("Rscript")) is None:
        pytest.skip("Rscript is not on the PATH, so the R package's tests are not run")
    if subprocess.run([rscript, "-e", "find.package(commandArgs(TRUE))", *PACKAGES], capture_output=True).returncode:
        pytest.skip(f"R lacks one of {', '.join(PACKAGES)}, so the R package's tests are not run")

    def first(variable, path):
        return {variable: os.pathsep.join(filter(None, [str(path), os.environ.get(variable)]))}

    (library := tmp_path / "library").mkdir()
    package = shutil.copytree(ROOT / "r" / "propreg", tmp_path / "propreg")
    environment = os.environ | first("R_LIBS", library) | first("PYTHONPATH", ROOT)
    environment |= {"RETICULATE_PYTHON": sys.executable, "PROPREG_REQUIRE_PYTHON": "true"}
    for arguments in (["-e", "install.packages('..', repos = NULL, type = 'source')"], ["testthat.R"]):
        done = subprocess.run([rscript, *arguments], cwd=package / "tests", env=environment, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    assert b"FAIL 0 | WARN 0 | SKIP 0" in done.stdout
