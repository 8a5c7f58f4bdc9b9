"""Run, or resume, the robustness study of Di Brisco, Migliorati and Ongaro (2020), and write its table and figures."""

import argparse
from pathlib import Path

from propreg import PropregError
from propreg.robustness import study


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the working folder, where each fit's results are kept as they come")
    parser.add_argument("--out", default=Path(__file__).parents[1] / "docs" / "study", help="default: docs/study")
    parser.add_argument("--replicates", type=int, default=500, help="default: the paper's 500")
    parser.add_argument("--jobs", type=int, default=-1, help="default: a worker on each core")
    arguments = parser.parse_args()
    try:
        result = study(arguments.folder, replicates=arguments.replicates, n_jobs=arguments.jobs, progress=True)
        print(result, "", *result.save(arguments.out), sep="\n")
    except PropregError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
