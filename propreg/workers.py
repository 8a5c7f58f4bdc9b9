"""Running fits side by side through joblib, with their warnings caught and their seeds tied to their keys."""

import hashlib
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib
from tqdm import tqdm

from propreg.checks import whole_number
from propreg.errors import PropregError
from propreg.parallel import libraries, shows_progress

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
    function: Callable[..., Any], tasks: Iterable[tuple], total: int, n_jobs: int | None, progress: bool | None
) -> Iterator[Any]:
    """The function's result on each tuple of arguments, as they finish. Only a few tasks are held at a time."""
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", max_nbytes=None)
    results = parallel(joblib.delayed(function)(*task) for task in tasks)
    with tqdm(
        total=total, desc="Fitting", disable=not shows_progress(progress), delay=0 if progress else 1, smoothing=0
    ) as bar:
        for result in results:
            yield result
            bar.update()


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
        return PropregError(str(error))
    return RuntimeError(f"{type(error).__name__}: {error}")
