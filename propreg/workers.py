"""Running fits side by side through joblib, with their warnings caught and their seeds tied to their keys."""

import hashlib
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import joblib
from tqdm import tqdm

from propreg.checks import whole_number
from propreg.errors import PropregError, ResourceError
from propreg.parallel import libraries, shows_progress

_Result = TypeVar("_Result")
#: After this many tasks have killed their workers, with none finished, it is the workers that cannot run.
_MOST_LOST_AT_THE_START = 10
_KILLED = "The worker process of this fit was killed or crashed, and again when the fit ran alone."
_REMEDY = "The usual cause is a lack of memory: lower `n_jobs` or `draws`, or use n_jobs=1 to see the error."

_lock, _shared = threading.Lock(), ExitStack()
_logs: dict[int, list[Warning]] = {}


def seed_for(seed: int, *key: object) -> int:
    """A seed that depends on these alone, and is the same in every process."""
    text = repr([str(part) for part in (seed, *key)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6])


def checked_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (n_jobs := whole_number("n_jobs", n_jobs, -4096, 4096)) == 0:
        raise PropregError("`n_jobs` is 0. Give the number of workers, or -1 for one on each core.")
    return n_jobs


def in_parallel(
    function: Callable[..., _Result],
    tasks: Iterable[tuple],
    total: int,
    n_jobs: int | None,
    progress: bool | None,
    if_lost: Callable[[tuple, ResourceError], _Result],
    threads: bool = False,
) -> Iterator[_Result]:
    """The function's result on each tuple of arguments, as they finish. Only a few tasks are held at a time.

    When a worker dies, joblib drops every task that it has handed out. Each of those is then run alone, and one that
    kills its worker again gets the result of `if_lost`. With `threads` the workers are threads of this process, unless
    `joblib.parallel_config` names a backend.
    """
    waiting, held = enumerate(tasks), dict[int, tuple]()
    finished, lost, all_handed_out = 0, 0, False

    def handed_out(numbered: Iterable[tuple[int, tuple]]) -> Iterator[tuple]:
        for number, task in numbered:
            held[number] = task
            yield joblib.delayed(_numbered)(number, function, task)

    with progress_bar(total, progress) as bar:
        while held or not all_handed_out:
            alone = list(held.items())[:1]
            try:
                for number, result in _parallel(n_jobs, threads)(handed_out(alone or waiting)):
                    del held[number]
                    finished += 1
                    bar.update()
                    yield result
                all_handed_out |= not alone
            except Exception as error:
                # Dask's class is known by name, since Dask is an extra.
                if not (isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"):
                    raise
                for number, _ in alone:
                    if (lost := lost + 1) >= _MOST_LOST_AT_THE_START and not finished:
                        raise ResourceError(f"{_KILLED} So did all that were tried. {_REMEDY} {error}") from error
                    bar.update()
                    yield if_lost(held.pop(number), ResourceError(f"{_KILLED} {_REMEDY}"))


def progress_bar(total: int, progress: bool | None) -> tqdm:
    hidden = not shows_progress(progress)
    return tqdm(total=total, desc="Fitting", disable=hidden, delay=0 if progress else 1, smoothing=0)


def _numbered(number: int, function: Callable[..., _Result], task: tuple) -> tuple[int, _Result]:
    return number, function(*task)


def _parallel(n_jobs: int | None, threads: bool) -> joblib.Parallel:
    try:
        return joblib.Parallel(
            n_jobs, return_as="generator_unordered", max_nbytes=None, prefer="threads" if threads else None
        )
    except ValueError as error:
        raise PropregError(
            f"The backend of joblib.parallel_config cannot hand back fits as they finish ({error}). Use the backend "
            "'loky', which is the default, or 'threading' or 'dask'."
        ) from None


@contextmanager
def isolated() -> Iterator[list[Warning]]:
    """Collect this thread's warnings, and hold BLAS to one thread so that sums are the same in any worker.

    Both settings belong to the process, and a Dask worker runs tasks on several threads. So the first thread to
    come makes the change, and the last to leave undoes it.
    """
    with _lock:
        if not _logs:
            _shared.enter_context(libraries().limit(limits=1))
            _shared.enter_context(warnings.catch_warnings(action="always"))
            elsewhere = warnings.showwarning

            def route(message: Any, *details: Any) -> None:
                if (log := _logs.get(threading.get_ident())) is None:
                    elsewhere(message, *details)
                else:
                    log.append(message)

            warnings.showwarning = route  # type: ignore[assignment]
        caught = _logs[threading.get_ident()] = []
    try:
        yield caught
    finally:
        with _lock:
            del _logs[threading.get_ident()]
            if not _logs:
                _shared.close()


def portable(error: Exception) -> Exception:
    """The error in a form that can leave a worker, without the traceback that would keep its data alive."""
    if isinstance(error, PropregError):
        return (ResourceError if isinstance(error, ResourceError) else PropregError)(str(error))
    return RuntimeError(f"{type(error).__name__}: {error}")
