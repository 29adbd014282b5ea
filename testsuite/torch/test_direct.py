"""The adapter on a CPU build of PyTorch, which direct.cpp calls in the place of the CUDA side."""

import ctypes
import os
import subprocess
from ctypes import c_size_t, c_void_p
from pathlib import Path

import fake
import pinalloc
import pytest
import torch
from fake import MIB, cuda
from pinalloc import _adapter


def compile_strictly(source, output):
    arguments = [
        f"-isystem{word[2:]}" if word.startswith("-I") else word
        for word in _adapter.compiler_arguments(torch, source)
    ]
    subprocess.run(
        ["c++", "-Wall", "-Wextra", "-Werror", *arguments, "-O0", "-o", output], check=True
    )
    return ctypes.CDLL(str(output))


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    library = compile_strictly(Path(__file__).with_name("direct.cpp"), folder / "direct.so")
    library.replace_tensor.restype = c_void_p
    library.note_copy.restype = ctypes.c_bool
    library.set_up()
    adapter = compile_strictly(_adapter.SOURCE, folder / "adapter.so")
    adapter.pinalloc_torch_attach(b"cuda", library.handle_of, library.get_capture_status)
    adapter.pinalloc_torch_serve(None)
    return library


@pytest.fixture
def stream(direct):
    context, handle = c_void_p(), c_void_p()
    assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    assert not (cuda.cuCtxSetCurrent(context) or cuda.cuStreamCreate(ctypes.byref(handle), 1))
    yield handle
    direct.replace_tensor(c_size_t(0))
    pinalloc.wait_holds()
    direct.empty_cache()
    assert fake.pinned_bytes() == direct.read_bytes(True) == 0


def new_tensor(direct):
    return c_void_p(direct.replace_tensor(c_size_t(3 * MIB)))


def queue_work(stream):
    fake.pause(stream, True)
    target = c_void_p()
    assert not cuda.cuMemAlloc_v2(ctypes.byref(target), c_size_t(1))
    assert not cuda.cuMemsetD8Async(target, 0, c_size_t(1), stream)


def test_install_does_nothing_without_cuda(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pinalloc.torch.install()
    with pinalloc.numpy_allocator():
        assert not os.listdir(tmp_path)


def test_it_is_built_even_if_the_cache_cannot_be_written(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert _adapter.load(torch).pinalloc_torch_attach


def test_a_user_without_a_home_has_no_cache(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    with pytest.raises(OSError, match="home"):
        _adapter._find_cache()


def test_a_new_pytorch_gives_streams_handles_itself():
    if torch.__version__ < "2.12":
        pytest.skip("only a GPU build of this version has the method")
    assert _adapter._find_handle_method(torch)


@pytest.mark.parametrize("earlier_copies", [0, 1])
def test_a_freed_tensor_waits_for_its_last_copy(direct, stream, earlier_copies):
    first = new_tensor(direct)
    assert direct.read_bytes(False) == direct.read_bytes(True) == 3 * MIB
    for _ in range(earlier_copies):
        assert direct.note_copy(first, stream)
        pinalloc.wait_holds()
    queue_work(stream)
    assert direct.note_copy(first, stream)
    assert new_tensor(direct).value != first.value
    fake.pause(stream, False)


def test_only_our_arrays_are_held(direct, stream):
    array = pinalloc.empty(100)
    assert direct.note_copy(c_void_p(array[5:].ctypes.data), stream)
    assert pinalloc.query(array).holds == 1
    assert not direct.note_copy(c_void_p(id(array)), stream)


def test_during_a_capture_every_copy_is_held(direct, stream):
    tensor = new_tensor(direct)
    for is_capturing, holds in [(False, 1), (True, 2), (False, 2)]:
        direct.set_capturing(is_capturing)
        direct.note_copy(tensor, stream)
        assert pinalloc.query(tensor.value).holds == holds
