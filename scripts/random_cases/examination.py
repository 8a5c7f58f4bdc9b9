"""Fitting one case and using the fit, with every library's warnings as errors."""

import contextlib
import re
import time
import traceback
import warnings

import numpy as np
import pandas as pd
from matplotlib import pyplot

import propreg as pr
from random_cases.accuracy import against_truth, is_ample, wrongs
from random_cases.reasons import gaps
from random_cases.uses import Examined, draw_uses


class OutOfTime(BaseException):
    """The model has used its CPU time. No `except Exception` on the way can hold this up."""


@contextlib.contextmanager
def _step(record, name):
    """Run one step, and record its time and any exception. Yields the list of propreg's own warnings."""
    began = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        for category in (pr.ConvergenceWarning, pr.DataWarning, pr.ArgumentWarning):
            warnings.simplefilter("always", category)
        try:
            yield caught
        except pr.PropregError as error:
            record["refusals"][name] = str(error)
        except Exception as error:
            record["faults"].append(f"{name}: {error!r:.200}")
            record["traceback"] = traceback.format_exc(-4)
        finally:
            record["steps"][name] = time.process_time() - began


def summary(examined):
    """What every fit is asked for."""
    assert str(examined.fit)
    return pd.DataFrame({"estimate": examined.fit.params, "se": examined.fit.bse})


def fitted_values(examined):
    return examined.fit.predict()


def _fit(case, record):
    with _step(record, "fit") as caught:
        fit = case.fit()
        record |= {"outcome": "converged" if fit.converged else "warned", "message": fit.convergence_message}
        if not fit.converged and pr.ConvergenceWarning not in [each.category for each in caught]:
            record["faults"].append("fit: no warning")
        return fit
    record["outcome"] = "refused" if record["refusals"] else "failed"
    return None


def _use(examined, use, record):
    with _step(record, use.__name__) as caught:
        result = use(examined)
        # A warning that announces a gap gives the reason for it.
        if result is not None and not any(re.search("NaN|There is no", str(each.message)) for each in caught):
            record["faults"] += [f"{use.__name__}: {gap}" for gap in gaps(examined.fit, result)]
    pyplot.close("all")


def examine(case):
    """Fit one model and use the fit.

    The record's `outcome` is converged, warned, refused, stopped or failed, and its `faults` must stay empty. `steps`
    has the CPU seconds of the fit and of each use, and `refusals` the message of each that raised a `PropregError`.
    """
    record = {key: case.options[key] for key in ("seed", "family", "method")}
    record |= {"rows": len(case.data), "flaws": case.flaws, "features": case.features, "ample": False}
    record |= {"faults": [], "refusals": {}, "steps": {}}
    try:
        if (fit := _fit(case, record)) is None:
            return record
        record["ample"] = is_ample(case, fit)
        if record["ample"] and fit.converged:
            with _step(record, "accuracy"):
                record |= (found := against_truth(fit, case))
                record["faults"] += wrongs(found, fit.method)
        examined = Examined(fit, case, np.random.default_rng([record["seed"], len(case.data)]))
        for use in (summary, fitted_values, *draw_uses(examined)):
            _use(examined, use, record)
    except OutOfTime:
        record["outcome"] = "stopped"
        record["faults"].append(f"{list(record['steps'])[-1]}: stopped at the time limit")
    return record
