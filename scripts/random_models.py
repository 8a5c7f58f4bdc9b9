"""Fit seeded random models, and report every one that crashes, hangs, hides a NaN or misses the truth.

    python scripts/random_models.py results.jsonl --models 20

Each result is appended to the file as it comes, and a second run goes on from there. docs/validation.md has the ranges,
and scripts/random_cases/ the parts.
"""

import argparse
import json
import signal
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from random_cases.cases import draw_case
from random_cases.examination import OutOfTime, examine

from propreg.families import FITTABLE

#: A signal's handler cannot interrupt compiled code, so after this many times its limit a model's process is ended.
GRACE = 2


def _out_of_time(*_):
    raise OutOfTime


def _examine_within(name, seed, seconds):
    case = draw_case(name, seed)
    signal.signal(signal.SIGPROF, _out_of_time)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, GRACE * seconds)
    record = examine(case)
    for timer in (signal.ITIMER_PROF, signal.ITIMER_VIRTUAL):
        signal.setitimer(timer, 0)
    return record


def results(keys, seconds):
    """Each model's record, from one other process, which is replaced if a model crashes it or hangs."""
    pool = ProcessPoolExecutor(1)
    for name, seed in keys:
        try:
            record = pool.submit(_examine_within, name, seed, seconds).result()
        except BrokenExecutor:
            record = {"seed": seed, "outcome": "died", "ample": False, "steps": {}, "faults": ["the process died"]}
            record["method"], pool = draw_case(name, seed).options["method"], ProcessPoolExecutor(1)
        yield record | {"drawn": name, "limit": seconds}
    pool.shutdown()


def report(records):
    table = pd.DataFrame(records)
    print(pd.crosstab(table.method, table.outcome, margins=True), end="\n\nWith ample data:\n")
    print(pd.crosstab(table.method[table.ample], table.outcome[table.ample], margins=True), end="\n\n")
    for column in ("features", "flaws", "steps"):
        counts = table[column].dropna().map(list).explode().value_counts()
        print(f"{column.capitalize()}: {', '.join(f'{name} {count}' for name, count in counts.items())}.", end="\n\n")
    seconds = table.steps.map(lambda steps: sum(steps.values()))
    print(f"{seconds.sum() / 60:.1f} minutes of CPU; median {seconds.median():.2f} s, longest {seconds.max():.0f} s.")
    for row in table[table.faults.map(bool)].itertuples():
        print(f"Seed {row.seed} of {row.drawn}, by {row.method}: {'; '.join(row.faults)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--models", type=int, default=20, help="for each family")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seconds", type=float, default=600, help="the limit on each model's CPU time")
    parser.add_argument("--again", action="store_true", help="run again the models in the file that have a fault")
    arguments = parser.parse_args()
    with arguments.results.open("a+", buffering=1) as file:
        file.seek(0)
        records = {(record["drawn"], record["seed"]): record for record in map(json.loads, file)}
        seeds = range(arguments.first, arguments.first + arguments.models)
        keys = [(name, seed) for seed in seeds for name in FITTABLE]
        wanted = [key for key in keys if key not in records or (arguments.again and records[key]["faults"])]
        for record in results(wanted, arguments.seconds):
            records[record["drawn"], record["seed"]] = record
            print(json.dumps(record), file=file)
    report([records[key] for key in keys])


if __name__ == "__main__":
    main()
