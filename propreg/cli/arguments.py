"""The command's arguments. Their values are checked by the functions that take them."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from propreg.errors import PropregError
from propreg.version import __version__

_FORMULA_OPTION = re.compile(r"--([a-z0-9]+)-formula(?==|$)")
# The arguments of `propreg.propreg` that are passed on as they are: their types and their help.
MODEL = {
    "link": (str, "of the mean: logit (default), probit, cloglog, loglog, cauchit or log"),
    "method": (str, "nuts for a Bayesian fit (the default of fit), or ml for maximum likelihood (that of many)"),
    "max_outliers": (float, "the share of rows that a robust family may set aside; by default 0.15"),
    "group_law": (str, "of group effects: normal or student; by default student in the robust families"),
    "weights": (str, "the column of weights"),
    "weight_type": (str, "frequency or sampling; by default frequency if the weights are whole"),
    "cov_type": (str, "under ml: expected, HC0, HC1, HC3, or with --groups cluster or CR1"),
    "bias": (str, "under ml, for beta and binomial: reduced or corrected"),
}
SAMPLER = {
    "seed": (int, "the same seed gives the same result"),
    "draws": (int, "kept iterations of each chain (default 1000)"),
    "tune": (int, "warm-up iterations of each chain"),
    "chains": (int, "number of chains (default 4)"),
    "cores": (int, "number of threads (default all)"),
    "target_accept": (float, "NUTS's aim for its acceptance rate"),
    "backend": (str, "nutpie (default) or pymc"),
}
# A type in a list stands for one or more values.
STUDY = {
    "replicates": (int, "clean data sets (default 500)"),
    "n": (int, "rows in each (default 100)"),
    "phi": (float, "their precision (default 30)"),
    "coefficients": ([float], "their intercept and slope (default 0.5 3)"),
    "deltas": ([float], "sizes of the contamination (default 0.65 0.75 0.85 0.95)"),
    "scenarios": ([str], "any of I II III"),
    "families": ([str], "any of vib fb br beta"),
    "outliers": (int, "contaminated rows (default 4)"),
    "priors": (str, "published (default) or default"),
    **{name: SAMPLER[name] for name in ("draws", "chains", "seed")},
    "n_jobs": (int, "number of workers (default one for each core)"),
}
READING = {
    "sep": (str, "between cells; by default whichever of , ; | tab and space divides the header"),
    "decimal": (str, "the decimal mark, . or , (by default the one that the numbers show)"),
    "encoding": (str, "of a text file, such as cp1251 (UTF-8, UTF-16 and Western Windows text are recognised)"),
    "sheet": (str, "the name of a workbook's sheet, or of a data frame in an .RData file"),
    "skip": (int, "lines to pass over above the header"),
    "skip_footer": (int, "rows to pass over at the end, not counting blank ones"),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise PropregError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="propreg", description="Regression on proportions that outliers cannot drag away.")
    parser.add_argument("--version", action="version", version=f"propreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    # Any parameter can take a formula, and listing them here would mean loading the families.
    parameters = dict.fromkeys(["phi", *(found[1] for each in argv if (found := _FORMULA_OPTION.match(each)))])

    def command(name: str, purpose: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=f"example: propreg {name} {example}")

    fit = command("fit", "fit a model and print its summary", '"fat ~ lbm" rowers.csv --method ml --save fit.propreg')
    _fit(fit, list(parameters))
    many = command(
        "many", "fit one model to each of many responses", '"~ case + age" people.csv sites.csv -o table.csv'
    )
    _many(many, list(parameters))
    _predict(command("predict", "predict from a saved fit", "fit.propreg new.csv --interval prediction --keep id"))
    _means(command("means", "adjusted means from a saved fit", "fit.propreg arm --by visit --at age=50"))
    _contrasts(command("contrasts", "contrasts of adjusted means", "fit.propreg arm --by visit --adjust tukey"))
    _effects(command("effects", "average slopes and contrasts", "fit.propreg age dose=2,8 arm=pairwise"))
    _compare(command("compare", "rank saved fits of the same rows", "vib.propreg beta.propreg --ic loo"))
    _study(command("study", "run or resume the robustness study", "results --replicates 20"))
    return parser.parse_args(argv)


def _add(group: Any, options: dict[str, Any]) -> None:
    for name, (kind, purpose) in options.items():
        takes = {"type": kind[0], "nargs": "+"} if isinstance(kind, list) else {"type": kind}
        group.add_argument(f"--{name.replace('_', '-')}", help=purpose, metavar="N" if kind is int else None, **takes)


def _reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data")
    _add(group, READING)
    group.add_argument(
        "--na", action="append", metavar="TEXT", help="marks a missing value, in place of NA; repeatable"
    )


def _output(parser: argparse.ArgumentParser, default: str) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--format", choices=("text", "csv", "json"), help=f"by default the ending of --output, or else {default}"
    )
    group.add_argument("-o", "--output", metavar="FILE", help="write there, and not to standard output")
    parser.set_defaults(usual_format=default)


def _fit(parser: argparse.ArgumentParser, parameters: list[str]) -> None:
    parser.add_argument("formula", help='in R\'s syntax, such as "y ~ x + (1 | g) | z"')
    parser.add_argument("data", help="a text, Excel, Arrow, R, Stata, SPSS or SAS file, or - for standard input")
    parser.add_argument("--save", metavar="FILE", help="save the fit, for predict and compare")
    parser.add_argument("--no-data", action="store_true", help="leave the fitted rows out of the saved fit")
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default 0.95)")
    _model(parser, parameters)
    _output(parser, "text")


def _many(parser: argparse.ArgumentParser, parameters: list[str]) -> None:
    parser.add_argument("formula", help='without a left side, such as "~ case + age"')
    parser.add_argument("data", help="a file of covariates, with a row for each sample")
    parser.add_argument("responses", help="a file with a row for each sample and a column for each response")
    parser.add_argument("--trials", metavar="FILE", help="for counts: the totals, laid out as the responses are")
    parser.add_argument("--id", metavar="COLUMN", help="match the samples by this column, and not by their order")
    parser.add_argument("--transposed", action="store_true", help="each row is a response, named in the first column")
    _add(parser, {"n_jobs": STUDY["n_jobs"]})
    _model(parser, parameters)
    _output(parser, "csv")


def _model(parser: argparse.ArgumentParser, parameters: list[str]) -> None:
    model = parser.add_argument_group("the model")
    model.add_argument(
        "--family",
        help="vib, fb, br, beta, ordvib, ordbeta, xbetax, vibb, fbb, betabinomial, binomial, fractional, stable or "
        "normal; by default vib, ordvib, vibb or binomial, as suits the response",
    )
    for name in parameters:
        purpose = 'such as "~ z"; likewise --k-formula, --zero-formula and so on for any parameter'
        model.add_argument(f"--{name}-formula", metavar="FORMULA", help=purpose if name == "phi" else argparse.SUPPRESS)
    _add(model, MODEL)
    model.add_argument("--groups", action="append", help="the column that names each row's cluster; twice for two-way")
    model.add_argument("--bounds", nargs=2, type=float, metavar=("LOW", "HIGH"), help="of the response (default 0 1)")
    model.add_argument(
        "--priors",
        "--prior",
        action="append",
        metavar="PRIOR",
        help='published, "published(g=0.01)", or one such as "phi=Gamma(2, 0.01)" for each name',
    )
    sampler = parser.add_argument_group("the sampler")
    _add(sampler, SAMPLER)
    sampler.add_argument("--progress", action=argparse.BooleanOptionalAction, help="by default on a terminal")
    _reading(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", help="a saved fit")
    parser.add_argument("data", nargs="?", help="new rows; by default the fitted ones")
    parser.add_argument("--type", help="mean (default), link, variance, quantile, or a parameter's name")
    parser.add_argument("--q", type=float, action="append", help="the probability, for --type quantile; repeatable")
    parser.add_argument("--interval", choices=("mean", "prediction"), help="add lower and upper limits")
    parser.add_argument("--level", type=float, help="of the interval (default 0.95)")
    _group_effects(parser)
    parser.add_argument("--unseen", choices=("error", "nan"), help="nan passes over a factor's new levels")
    parser.add_argument("--draws", action="store_true", help="a column for each draw")
    parser.add_argument("--keep", nargs="+", default=[], metavar="COLUMN", help="columns to copy into the output")
    _reading(parser)
    _output(parser, "csv")


def _group_effects(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--population", action="store_true", help="average over the group effects")
    group.add_argument("--typical", action="store_true", help="set the group effects to 0")
    group.add_argument("--own-effects", action="store_true", help="use the effects of each row's own group")


def _table(parser: argparse.ArgumentParser, count: str, variables: str) -> None:
    parser.add_argument("fit", help="a saved fit")
    parser.add_argument("variables", nargs=count, metavar="variable", help=variables)
    parser.add_argument("--by", nargs="+", action="extend", metavar="VARIABLE", help="a part for each of its levels")
    parser.add_argument("--at", nargs="+", action="extend", default=[], metavar="NAME=VALUES", help="as age=40,60")
    parser.add_argument("--type", help="mean (default), link, variance, quantile, or a parameter's name")
    parser.add_argument("--q", type=float, help="the probability, for --type quantile")
    parser.add_argument("--level", type=float, help="of the intervals (default 0.95)")
    _group_effects(parser)
    _output(parser, "text")


def _means(parser: argparse.ArgumentParser) -> None:
    _table(parser, "+", "a column of the model")
    parser.add_argument("--average", choices=("grid", "rows"), help="over the reference grid (default) or the rows")


def _contrasts(parser: argparse.ArgumentParser) -> None:
    _means(parser)
    purpose = "pairwise (default), reference, sequential or interaction; or, repeatable, weights as trend=-1,0,1"
    parser.add_argument("--compare", action="append", help=purpose)
    parser.add_argument("--scale", choices=("difference", "ratio", "odds_ratio"), help="by default the difference")
    parser.add_argument("--adjust", choices=("tukey", "holm", "fdr"), help="allow for the number of contrasts")


def _effects(parser: argparse.ArgumentParser) -> None:
    _table(parser, "*", "NAME for its usual effect, or NAME=2,8 or NAME=pairwise for a given change; by default all")
    parser.add_argument("--weights", help="a column of the model, or for counts trials")


def _compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fits", nargs="+", metavar="fit", help="saved fits")
    parser.add_argument("--ic", help="waic (default), loo or dic; under ml, aic (default) or bic; or kfold")
    parser.add_argument("--k", type=int, metavar="N", help="for kfold, the number of folds (default 10)")
    parser.add_argument("--groups", help="for kfold, a column of the model whose groups are held out whole")
    parser.add_argument("--seed", type=int, metavar="N", help="for kfold, which decides the folds (default 0)")
    _output(parser, "text")


def _study(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="where results are kept as they come; the same command resumes a stopped run")
    parser.add_argument("--report", metavar="FOLDER", help="write the tables and the figures there")
    design = parser.add_argument_group("the design (by default the paper's, of 26,000 fits)")
    _add(design, STUDY)
    design.add_argument("--progress", action=argparse.BooleanOptionalAction, help="by default on a terminal")
    _output(parser, "text")
