"""Steer the fake CUDA driver, and run a test in a process of its own."""

import ctypes
import functools
import multiprocessing
import os

MIB = 1 << 20
cuda = ctypes.CDLL("libcuda.so.1")


def _member(table, index, result, *types):
    address = (ctypes.c_void_p * 24).in_dll(cuda, table)[index]
    return ctypes.CFUNCTYPE(result, *types)(address)


pause = _member("fake_cuda_control", 0, None, ctypes.c_void_p, ctypes.c_bool)
contexts_started = _member("fake_cuda_control", 3, ctypes.c_int)
fail_from = _member("fake_control", 1, None, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_int)
block = _member("fake_control", 5, None, ctypes.c_char_p)
wait_until_blocked = _member("fake_control", 7, None)
unblock = _member("fake_control", 8, None)
calls = _member("fake_control", 10, ctypes.c_uint64, ctypes.c_char_p)
calls_by_this_thread = _member("fake_control", 11, ctypes.c_uint64)
pinned_bytes = _member("fake_control", 15, ctypes.c_size_t)


def in_child(function, *arguments, **keywords):
    child = multiprocessing.get_context("fork").Process(
        target=function, args=arguments, kwargs=keywords
    )
    child.start()
    child.join(float(os.environ.get("CK_TIMEOUT_MULTIPLIER", 1)) * 200)
    status = child.exitcode
    child.kill()
    assert status == 0


def isolated(test):
    """Neither CUDA nor the adapter can be undone, and importing PyTorch again takes seconds."""
    return functools.wraps(test)(lambda **keywords: in_child(test, **keywords))
