"""Importing Pullback makes glibc keep freed memory, unless the user opts out."""

import ctypes
import os
import platform
import subprocess
import sys
from unittest import mock

import pytest

from pullback.core.interpreter.allocator import return_freed_memory

# The fifth field of `mallinfo` is the number of bytes in blocks that are mapped on their own.
IS_MAPPED = """
import ctypes
import numpy as np, pullback

class Info(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]

mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Info
before = mallinfo().fields[4]
block = np.empty(24 << 20, np.uint8)
print(mallinfo().fields[4] > before)
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not hasattr(ctypes.CDLL(None), "mallinfo2"),
    reason="needs glibc 2.33",
)
@pytest.mark.parametrize(("setting", "is_mapped"), [("", False), ("0", True)])
def test_a_large_block_comes_from_the_heap_unless_the_user_opts_out(setting, is_mapped):
    environment = {**os.environ, "PULLBACK_KEEP_MEMORY": setting}
    output = subprocess.check_output([sys.executable, "-c", IS_MAPPED], env=environment, text=True)
    assert output.strip() == str(is_mapped)


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc can return memory")
@pytest.mark.parametrize(("setting", "trims"), [("", 1), ("0", 0)])
def test_free_memory_is_returned_unless_the_user_opts_out(setting, trims, monkeypatch):
    monkeypatch.setenv("PULLBACK_KEEP_MEMORY", setting)
    with mock.patch.object(ctypes, "CDLL") as library:
        return_freed_memory()
    assert library().malloc_trim.call_count == trims
