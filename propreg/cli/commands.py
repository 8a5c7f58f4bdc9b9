"""What each command does."""

import ast
import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import propreg as pr
from propreg.arguments import several
from propreg.checks import probability
from propreg.cli.arguments import MODEL, READING, SAMPLER, STUDY
from propreg.cli.messages import say
from propreg.cli.needs import Needs
from propreg.cli.reading import Source
from propreg.cli.tables import population
from propreg.cli.writing import as_json, check_targets, chosen_format, emit, plain, records, rendered
from propreg.errors import PropregError, listed, unknown
from propreg.formula import ModelFrame
from propreg.io.storage import PRIORS
from propreg.priors import Priors, Published

_PRIORS = {name.lower(): kind for name, kind in PRIORS.items()}
# The name may hold "=" itself, as in I(x == 1).
_PRIOR = re.compile(r"(?:(?P<name>.+?)\s*=\s*)??(?P<kind>\w+)\s*(?P<numbers>\([^()]*\))?", re.DOTALL)


def _given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def source_of(arguments: Namespace, path: str | None = None) -> Source:
    """The data file, or another that is read in the same way."""
    return Source(path or arguments.data, **_given(arguments, [*READING, "na"]))


def _prior(text: str) -> tuple[str | None, Any]:
    wrong = PropregError(f"Cannot read the prior {text!r}. Write published, or one such as 'phi=Gamma(2, 0.01)'.")
    if (found := _PRIOR.fullmatch(text.strip())) is None:
        raise wrong
    if found["kind"].lower() not in _PRIORS:
        raise unknown("prior", found["kind"], PRIORS)
    try:
        call: Any = ast.parse(f"f{found['numbers'] or '()'}", mode="eval").body
        named = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        prior = _PRIORS[found["kind"].lower()](*map(ast.literal_eval, call.args), **named)
    except PropregError:
        raise
    except (SyntaxError, ValueError, TypeError):
        raise wrong from None
    if isinstance(prior, Published) != (found["name"] is None):
        raise wrong
    return found["name"], prior


def _priors(texts: list[str] | None) -> Priors | None:
    if texts is None:
        return None
    priors: dict[Any, Any] = dict(map(_prior, texts))
    if len(priors) < len(texts) or (None in priors and len(priors) > 1):
        raise PropregError("--priors takes either published alone, or one prior for each name.")
    return priors.get(None, priors)


def model_options(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of `propreg`."""
    formulas = [name for name in vars(arguments) if name.endswith("_formula")]
    options = _given(arguments, [*MODEL, *SAMPLER, "groups", "bounds", "progress", *formulas])
    return options | {"priors": _priors(arguments.priors)}


def other_formulas(options: dict[str, Any]) -> dict[str, str]:
    """Those among the options, by parameter."""
    return {name.removesuffix("_formula"): text for name, text in options.items() if name.endswith("_formula")}


def fit(arguments: Namespace) -> None:
    check_targets([arguments.save, arguments.output], [arguments.data])
    if arguments.no_data and arguments.save is None:
        raise PropregError("--no-data says what a saved fit is to hold. Add --save FILE, or leave it out.")
    form, alpha = chosen_format(arguments), 1 - probability("--level", arguments.level)
    options = model_options(arguments)
    others = other_formulas(options)
    clusters = several(arguments.groups or [])
    needs = Needs.of_formulas(arguments.formula, others, arguments.weights, clusters, arguments.bounds)
    data = source_of(arguments).read(needs)
    result = pr.propreg(arguments.formula, data, arguments.family, **options)
    _count_dropped(data, result.model.frame, needs)
    if arguments.save is not None:
        result.save(arguments.save, data=not arguments.no_data)
    if form == "text":
        text = result.summary(round(alpha, 12)).as_text().rstrip("\n") + "\n"
    else:
        table = _coefficients(result, alpha)
        text = rendered(table, form) if form == "csv" else as_json(_facts(result) | {"parameters": records(table)})
    emit(text, arguments.output)


def _count_dropped(data: pd.DataFrame, frame: ModelFrame, needs: Needs) -> None:
    """Only the text of a summary shows the rows that were left out, so they are counted on standard error."""
    if (dropped := data.drop(index=frame.index)).empty:
        return
    gaps = {name: column.isna().sum() for name, column in dropped.items() if needs.every or name in needs.names}
    causes = [f"{count:,} with no value of {name}" for name, count in gaps.items() if count]
    if others := len(dropped) - frame.n_missing:
        causes.append(f"{others:,} with a weight of 0 or no trials")
    why = listed(causes, 20) or "a term of the formula has no value there"
    is_text = any(count and dropped[name].dtype == "string" for name, count in gaps.items())
    hint = ' If NA is a label, add --na "".' if is_text else ""
    say("note", f"{len(dropped):,} of {len(data):,} rows are dropped: {why}.{hint}")


def _coefficients(result: Any, alpha: float) -> pd.DataFrame:
    ends = result.conf_int(alpha)
    table = pd.DataFrame({"estimate": result.params, "se": result.bse, "lower": ends[0], "upper": ends[1]})
    if result.bayesian:
        table = table.assign(rhat=result.estimate.rhat, ess=result.estimate.ess)
    else:
        table = table.assign(z=result.tvalues, p=result.pvalues)
    return table.reset_index(names="name")


def _facts(result: Any) -> dict[str, Any]:
    from propreg.report.summary import notes

    model = result.model
    facts = {
        "formulas": model.formulas,
        "family": model.family.name,
        "link": model.link.name,
        "method": result.method,
        "nobs": result.nobs,
        "missing": model.frame.n_missing,
        "converged": result.converged,
        "notes": [*result.estimate.problems, *notes(result)],
    }
    if result.estimate.smooths:
        facts["smooths"] = records(result.smooths.reset_index(names="name"))
    if result.bayesian:
        return facts | {"priors": dict(result.estimate.priors)}
    return facts | {name: plain(getattr(result, name)) for name in ("llf", "aic", "bic") if hasattr(result, name)}


def predict(arguments: Namespace) -> None:
    check_targets([arguments.output], [arguments.fit, arguments.data])
    form, result = chosen_format(arguments), pr.load(arguments.fit)
    frame = result.model.frame
    if arguments.data is None and (unused := _given(arguments, [*READING, "na"])):
        raise PropregError(f"--{next(iter(unused)).replace('_', '-')} is for a data file. Name one, or leave it out.")
    needs = Needs.of_fit(frame.encoder, result.model.formulas.values(), arguments.keep)
    new = None if arguments.data is None else source_of(arguments).read(needs)
    options = _given(arguments, ["type", "interval", "level", "unseen", "draws"])
    q = arguments.q[0] if len(arguments.q or ()) == 1 else arguments.q
    table = pd.DataFrame(result.predict(new, population=population(arguments) or False, q=q, **options))
    table.columns = ["_".join(map(str, several(name))) for name in table.columns]
    if gaps := int(table.isna().any(axis=1).sum()):
        say("note", f"{gaps:,} of {len(table):,} rows have no prediction, for lack of a value that the model needs.")
    data = frame.data if new is None else new
    for name in arguments.keep:
        if name not in data.columns:
            raise unknown("column for --keep", name, data.columns)
    labels = table.index.to_flat_index().to_frame(name="row")
    table = pd.concat([part.reset_index(drop=True) for part in (labels, data[arguments.keep], table)], axis=1)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise PropregError(f"The output would have two columns called {twice!r}. Leave it out of --keep, or rename it.")
    emit(rendered(table, form), arguments.output)


def compare(arguments: Namespace) -> None:
    check_targets([arguments.output], arguments.fits)
    form, names = chosen_format(arguments), [Path(path).stem for path in arguments.fits]
    if len(set(arguments.fits)) < len(names):
        raise PropregError("A fit is listed twice. Give each file once.")
    fits = dict(zip(names if len(set(names)) == len(names) else arguments.fits, arguments.fits, strict=True))
    table = pr.compare(
        {name: pr.load(path) for name, path in fits.items()}, **_given(arguments, ["ic", "k", "groups", "seed"])
    )
    emit(rendered(table.reset_index(names="fit"), form), arguments.output)


def study(arguments: Namespace) -> None:
    from propreg.robustness.store import FILE

    check_targets([arguments.output], [str(Path(arguments.folder, FILE))])
    form, result = (
        chosen_format(arguments),
        pr.robustness.study(arguments.folder, **_given(arguments, [*STUDY, "progress"])),
    )
    if arguments.report is not None:
        result.save(arguments.report)
    emit(f"{result}\n" if form == "text" else rendered(result.table, form), arguments.output)
