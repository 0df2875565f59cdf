"""Whatever becomes of Numba's cache, a compiled loop gives the answer of today's source."""

import importlib
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from nearwise._utils import numba_cache

STEP = """
from nearwise._utils.compiled import inner

@inner
def step(x):
    return x + {}
"""
LOOP = """
from nearwise._utils.compiled import jit
from nearwise_step import step

@jit
def loop(x):
    return 2 * step(x)
"""


@pytest.fixture
def loop(tmp_path, monkeypatch):
    """The loop as a new process would import it, with a step that adds so much."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba_cache, "_SOURCE", tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "nearwise_loop.py").write_text(LOOP)

    def fresh(added=1):
        (tmp_path / "nearwise_step.py").write_text(STEP.format(added))
        numba_cache._source_digest.cache_clear()
        importlib.invalidate_caches()
        for name in "nearwise_loop", "nearwise_step":
            sys.modules.pop(name, None)
        return importlib.import_module("nearwise_loop").loop

    return fresh


def disk_is_full(*_):
    raise OSError(28, "No space left on device")


def test_a_change_to_an_inlined_function_of_another_file_is_seen(loop):
    assert loop(1)(3) == 8
    assert loop(2)(3) == 10


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_damaged_file_is_replaced(loop, tmp_path, pattern, length):
    loop()(3)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:length])
    assert loop()(3) == 8
    again = loop()
    assert again(3) == 8
    assert again.stats.cache_hits.total() == 1


def test_a_failed_write_stops_nothing_and_leaves_no_wrong_code(loop, tmp_path, monkeypatch):
    loop()(3)
    next(tmp_path.rglob("*.nbi")).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", disk_is_full)
        assert loop()(0.25) == 2.5
    assert loop()(0.25) == 2.5
