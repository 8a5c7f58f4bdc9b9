"""Fits in awkward places: no writable folder, racing processes, threads, forks and old processors."""

import multiprocessing
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from simulated import line

import propreg as pr

SCRIPT = """
import propreg as pr
rowers = pr.load_dataset("ais").query("sport == 'Row'")
print(pr.propreg("I(Bfat / 100) ~ LBM", rowers, method={method!r}, seed=1).params["LBM"])
"""
ROOT = Path(pr.__file__).parents[1]


def start(method="ml", root=ROOT, script=SCRIPT, **changes):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_"))}
    env |= {"PYTHONPATH": str(root)} | {name: str(value) for name, value in changes.items()}
    command = [sys.executable, "-B", "-c", script.format(method=method)]
    return subprocess.Popen(command, env=env, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, slope=-0.03744, tolerance=1e-5):
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert float(out) == pytest.approx(slope, abs=tolerance)
    return err


def test_two_processes_compile_at_once_and_a_third_finds_their_work(tmp_path):
    racing = [start(NUMBA_CACHE_DIR=tmp_path) for _ in range(2)]
    assert "compiling" in "".join([finish(process) for process in racing])
    assert finish(start(NUMBA_CACHE_DIR=tmp_path)) == ""


def test_nothing_is_written_to_the_install_and_no_home_is_needed(tmp_path):
    for name in ("propreg", "data"):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    # Nobody, root included, can make a folder inside a file.
    (tmp_path / "file").touch()
    before = sorted(tmp_path.rglob("*"))
    # ArviZ 0.23 writes to the user's cache folder when it is imported, unless some of its extras are installed.
    script = SCRIPT + "import sys; assert 'arviz' not in sys.modules"
    finish(start("nuts", tmp_path, script, HOME=tmp_path / "file" / "home"), -0.0355, 1e-3)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_a_processor_without_avx2(tmp_path):
    finish(start(NUMBA_CPU_NAME="nehalem", NUMBA_CPU_FEATURES="", NUMBA_CACHE_DIR=tmp_path))


FIRST_FITS = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import propreg as pr

# Threads that take turns often, and that need the libraries in different orders.
sys.setswitchinterval(1e-5)
together = threading.Barrier(6)

def fit(task):
    together.wait()
    rowers = pr.load_dataset("ais").query("sport == 'Row'")
    formula = "I(Bfat / 100) ~ " + ["LBM", "sex * LBM", "bs(LBM, df = 3)"][task % 3]
    result = pr.propreg(formula, rowers, method={method!r} if task < 3 else "nuts", seed=1)
    return str(result) and result.params.get("LBM")

with ThreadPoolExecutor(6) as pool:
    print(list(pool.map(fit, range(6)))[0])
"""


def test_first_fits_on_several_threads_of_a_new_process():
    finish(start(script=FIRST_FITS))


def slope(seed):
    return pr.propreg("y ~ x", line(80, inflated=0.1), seed=seed).params["x"]


def test_fits_on_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, range(6))) == [slope(seed) for seed in range(6)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_after_a_fit():
    expected = slope(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(slope, (1,)).get(timeout=120) == expected
