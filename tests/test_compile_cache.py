"""The compile cache only ever saves time: whatever state it is in, the function is built and is right."""

import errno
from pathlib import Path

import numpy as np
import pytest
from numba import types

from propreg.inference.mcmc import nutpie_adapter
from propreg.numerics.compiled import Compiled

DAMAGES = {
    "empty": lambda code: b"",
    "cut short": lambda code: code[: len(code) // 2],
    "a zeroed block": lambda code: code[:2048] + bytes(512) + code[2560:],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path


def came_from_disk():
    """Build one of the package's small functions afresh, and check it: a stopped chain's density is normal."""
    function = Compiled(nutpie_adapter._logp._function, nutpie_adapter._logp._signature)
    chain, gradient, value = np.zeros(1, nutpie_adapter._CHAIN), np.empty(2), np.empty(1)
    chain["stop"] = 1
    function(2, np.array([1.0, 2.0]), gradient, value, chain.ctypes.data)
    assert (value[0], *gradient) == (-2.5, -1, -2)
    return function._built.from_disk


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_file_is_found_and_rebuilt(folder, damage):
    assert not came_from_disk()
    (path,) = folder.rglob("*.code")
    path.write_bytes(damage(path.read_bytes()))
    assert not came_from_disk()
    assert came_from_disk()


def test_a_full_disk_means_compiling_without_the_cache(folder, monkeypatch):
    def full(path, _content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert not came_from_disk()
    assert not [path for path in folder.rglob("*") if path.is_file()]


def twice(x):
    return 2 * x


def test_a_users_function_is_not_kept(folder):
    assert Compiled(twice, types.float64(types.float64))(1.5) == 3
    assert not list(folder.iterdir())
