"""Run every benchmark, or those named, one after another. Leave the machine otherwise idle."""

import subprocess
import sys
from pathlib import Path

NAMES = [
    "sampling",
    "clean",
    "likelihood",
    "mixed",
    "smooths",
    "startup",
    "sweep",
    "large_factor",
    "sampled_groups",
    "tables",
    "formulas",
    "stable_density",
    "many",
    "screens",
    "responses",
    "from_r",
]

failed = False
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name} ==", flush=True)
    failed |= subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")]).returncode != 0
sys.exit(failed)
