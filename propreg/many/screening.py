"""Fitting every response of a screen, in chunks that bound the memory and can each go to another worker."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from tqdm import tqdm

from propreg.errors import PropregError, ResourceError
from propreg.fit import Fit
from propreg.formula import build_frame
from propreg.many.responses import Screen
from propreg.many.results import Estimates, Outcome
from propreg.many.single import fit_one
from propreg.many.stacking import Kind, Template, bounds_for_stacks, fit_stacks, kinds_of, template_for
from propreg.workers import in_parallel, isolated

_STACKS_IN_A_CHUNK = 2
# A template costs a fit of its own, so a kind with fewer responses than this is fitted one by one.
_FEWEST_OF_A_KIND = 3
# Responses that are fitted one by one go to a worker at most this many at a time, and in at least this many parts.
_MOST_IN_A_CHUNK, _FEWEST_CHUNKS = 64, 32
# Fewer cells than this, with each fit's own overhead counted as the second number of rows, are fitted by maximum
# likelihood in less time than worker processes take to start.
_FEW_CELLS, _OVERHEAD_ROWS = 1_000_000, 1000


def check_design(screen: Screen) -> None:
    """A mistake in the formulas would fail every response, so it is raised at once."""
    rows = len(screen.job.data)
    job = screen.job_with(np.zeros(rows), None if screen.responses.trials is None else np.ones(rows))
    texts = {name: text for name, text in job.options.items() if name.endswith("_formula") and text is not None}
    others = {name.removesuffix("_formula"): text for name, text in texts.items()}
    with isolated():
        build_frame(job.formula, job.usable_data, others, weights=job.options.get("weights"), absorb=True)


def screened(screen: Screen, first: int, keep: bool, n_jobs: int | None, bar: tqdm) -> Iterator[Estimates | Outcome]:
    """The results of a screen whose responses have the places from `first` on."""
    left = np.ones(len(screen.responses.names), bool)
    for block in _in_stacks(screen, first, n_jobs):
        left[block.places - first] = False
        bar.update(len(block.places))
        yield block
    if left.any():
        yield from _one_by_one(screen, np.flatnonzero(left), first, keep, n_jobs, bar)


def _in_stacks(screen: Screen, first: int, n_jobs: int | None) -> Iterator[Estimates]:
    """The work is compiled code and array arithmetic, so threads serve, and they start at once."""
    if chunks := list(_chunks(screen)):
        tasks = ((first + chunk, screen.responses.chosen(chunk), template) for chunk, template in chunks)
        for blocks in in_parallel(fit_stacks, tasks, len(chunks), n_jobs, False, lambda *_: [], threads=True):
            yield from blocks


def _chunks(screen: Screen) -> Iterator[tuple[np.ndarray, Template]]:
    """Responses that can share a template. Those with about as many rows come together, to need little padding."""
    if (bounds := bounds_for_stacks(screen)) is None:
        return
    responses = screen.responses
    kinds, counts = np.empty((2, len(responses.names)), int)
    for run in responses.runs(_FEW_CELLS):
        trials = None if responses.trials is None else responses.trials[:, run].T
        kinds[run], counts[run] = kinds_of(responses.values[:, run].T, trials, bounds), responses.observed(run).sum(0)
    order = counts.argsort(kind="stable")
    for kind in np.flatnonzero(np.bincount(kinds) >= _FEWEST_OF_A_KIND).tolist():
        if (template := template_for(screen, Kind(kind), bounds)) is not None:
            alike, length = order[kinds[order] == kind], _STACKS_IN_A_CHUNK * template.stack_length
            yield from ((alike[start : start + length], template) for start in range(0, len(alike), length))


def _one_by_one(
    screen: Screen, columns: np.ndarray, first: int, keep: bool, n_jobs: int | None, bar: tqdm
) -> Iterator[Outcome]:
    by_ml = screen.job.options["method"] == "ml"
    # Responses that are the same, as taxa that were never seen are, have the same maximum or the same error.
    twins = _twins(screen, columns) if by_ml else {column: [column] for column in columns.tolist()}
    columns = np.array(list(twins))
    length = min(len(columns) // _FEWEST_CHUNKS + 1, _MOST_IN_A_CHUNK) if by_ml else 1
    chunks = [columns[start : start + length] for start in range(0, len(columns), length)]
    tasks = ((first + chunk, screen.chosen(chunk), keep) for chunk in chunks)
    few = by_ml and len(columns) * (len(screen.job.data) + _OVERHEAD_ROWS) < _FEW_CELLS
    for outcomes in in_parallel(_fit_each, tasks, len(chunks), n_jobs, False, _lost, threads=few):
        for outcome in outcomes:
            bar.update(len(same := twins[outcome.place - first]))
            yield from (outcome.at(first + column) for column in same)


def _twins(screen: Screen, columns: np.ndarray) -> dict[int, list[int]]:
    """The columns in sets that have the same cells, each under its first member."""
    matrices = [each for each in (screen.responses.values, screen.responses.trials) if each is not None]
    sets: dict[bytes, list[int]] = {}
    for column in columns.tolist():
        digest = hashlib.sha256(b"".join(each[:, column].tobytes() for each in matrices)).digest()
        sets.setdefault(digest, []).append(column)
    return {each[0]: each for each in sets.values()}


def _fit_each(places: np.ndarray, screen: Screen, keep: bool) -> list[Outcome]:
    return [fit_one(place, screen.job_of(column), keep) for column, place in enumerate(places.tolist())]


def _lost(task: tuple, error: ResourceError) -> list[Outcome]:
    return [Outcome(place, error, None, []) for place in task[0].tolist()]


class Refits(Mapping[Hashable, Fit]):
    """The fits of the responses that did not fail, each made when it is looked up, so that none takes memory."""

    def __init__(self, screens: Sequence[Screen], failed: Mapping[Hashable, Exception]) -> None:
        self._screens, self._failed = {screen.key: screen for screen in screens}, failed
        # The responses may be the user's own array, so their sums show whether that has been changed since.
        self._sums = {screen.key: _sums(screen) for screen in screens}

    def __len__(self) -> int:
        return sum(len(screen.responses.names) for screen in self._screens.values()) - len(self._failed)

    def __iter__(self) -> Iterator[Hashable]:
        keys = ((*key, name) if key else name for key, each in self._screens.items() for name in each.responses.names)
        return (key for key in keys if key not in self._failed)

    def __contains__(self, key: object) -> bool:
        return self._located(key) is not None

    def __getitem__(self, key: Hashable) -> Fit:
        if (found := self._located(key)) is None:
            raise KeyError(key)
        screen, column = found
        alone = screen.chosen(np.array([column]))
        if not np.array_equal(_sums(alone)[0], self._sums[screen.key][column]):
            raise PropregError(f"The response {key!r} has been changed since it was fitted. Call fit_many again.")
        with isolated():
            return alone.job_of(0).fit()

    def _located(self, key: object) -> tuple[Screen, int] | None:
        prefix, name = (key[:-1], key[-1]) if isinstance(key, tuple) and key and () not in self._screens else ((), key)
        screen = self._screens.get(prefix)
        if screen is None or key in self._failed or name not in screen.responses.names:
            return None
        return screen, screen.responses.names.get_loc(name)


def _sums(screen: Screen) -> np.ndarray:
    """For each response, a sum of its cells' bits with a weight for each row, which is exact in any order."""
    responses = screen.responses
    weights, sums = 2 * np.arange(len(responses.values)) + 1, np.zeros(len(responses.names), np.int64)
    for matrix in (each for each in (responses.values, responses.trials) if each is not None):
        for run in responses.runs(_FEW_CELLS):
            sums[run] += weights @ matrix[:, run].astype(float, copy=False).view(np.int64)
    return sums
