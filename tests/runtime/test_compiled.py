"""What is loaded when, and what a caller's own use of Numba finds afterwards."""

import subprocess
import sys

import numpy as np
import pytest

import causaldisc
from causaldisc.runtime.compiled import inlined, kernel, trailing_zeros
from tests.support import ROOT, one_cause

AFTER_A_BUILD = """
import sys
import causaldisc
from tests.support import one_cause

causaldisc.build(one_cause(n=500).config())
unused = {"numba.np.arrayobj", "scipy.linalg", "scipy.special", "sklearn", "statsmodels", "matplotlib", "rich"}
assert not unused & set(sys.modules), unused & set(sys.modules)

import numba
import numpy as np

x = np.arange(4.0)
assert numba.njit(lambda a: np.dot(a, a))(x) == 14
assert numba.np.arraymath._HAVE_BLAS
"""


def run(script):
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_a_build_from_stored_machine_code_imports_no_compiler_and_leaves_numba_whole():
    """Fails if a kernel of a build makes an array, or if Numba moves what `kernel_cache` leans on."""
    causaldisc.build(one_cause(n=500).config())
    run(AFTER_A_BUILD)


@pytest.mark.parametrize("module", ["model.saved", "api.build"])
def test_an_import_does_not_load_numba(module):
    run(f"import sys, causaldisc.{module}; assert 'numba' not in sys.modules")


@kernel
def lowest_bit(bits):
    return trailing_zeros(bits)


def test_trailing_zeros():
    assert [lowest_bit(bits) for bits in (1, 12, 1 << 62)] == [0, 2, 62]


@inlined
def half(number: int) -> int:
    return number // 2


def halves(narrow, unsigned):
    return half(narrow) + half(unsigned) + half(-4) + half(100)


def test_a_step_is_compiled_once_for_all_kinds_of_integer(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert kernel(halves)(np.int16(-6), np.uint32(2**32 - 2)) == -3 + (2**31 - 1) - 2 + 50
    assert len(half._compiled.signatures) == 1
    with pytest.raises(TypeError, match="inside a kernel"):
        half(2)


def twice(x):
    return 2 * x


@pytest.mark.parametrize(("suffix", "content"), [("nbi", b""), ("nbi", b"damaged"), ("nbc", b"")])
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, suffix, content):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    kernel(twice)(1)
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(content)
    assert kernel(twice)(2) == 4
    cached = kernel(twice)
    assert cached(3) == 6 and cached._compiled.stats.cache_hits


@pytest.mark.parametrize("step", ["_CacheLocator.ensure_cache_path", "IndexDataCacheFile.save"])
def test_a_cache_that_cannot_be_written_is_passed_over(tmp_path, monkeypatch, step):
    def refuse(*_):
        raise OSError("Read-only file system")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(f"numba.core.caching.{step}", refuse)
    assert kernel(twice)(2) == 4


def test_damaged_machine_code_is_never_run(tmp_path, monkeypatch):
    """The file is still a sound pickle, and only a constant in its code has changed."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert kernel(shifted)(0) == 0x12345678
    [file] = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes().replace(b"\x78\x56\x34\x12", b"\x00\x56\x34\x12"))
    assert kernel(shifted)(0) == 0x12345678


def test_machine_code_for_other_types_is_never_run(tmp_path, monkeypatch):
    """Two runs that store a loop for different types at the same moment can both choose the first file."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    compiled = kernel(twice)
    assert (compiled(1), compiled(0.75)) == (2, 1.5)
    of_integers, of_floats = sorted(tmp_path.rglob("*.nbc"))
    of_floats.write_bytes(of_integers.read_bytes())
    assert kernel(twice)(0.75) == 1.5


def shifted(x):
    return x + 0x12345678
