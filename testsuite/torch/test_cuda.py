"""A CUDA build of PyTorch, on the stand-in for its runtime."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading

import fake
import numpy as np
import pinalloc
import pytest
import torch
from differential import Batches, Program
from fake import MIB, isolated
from pinalloc import State

LOADER = """
with pinalloc.numpy_allocator():
    import numpy, torch
    arrays = (numpy.full(100000, index) for index in range(10))
    results = [torch.from_numpy(array).to("cuda", non_blocking=True) for array in arrays]
    assert [result.cpu()[-1] for result in results] == list(range(10))
"""


def python(code, **settings):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.PIPE, text=True)


def errors_of(process, status=0):
    errors = process.communicate(timeout=400)[1]
    assert process.returncode == status, errors
    return errors


def pinned(size, value=0):
    return torch.empty(size, dtype=torch.uint8, pin_memory=True).fill_(value)


def stalled_stream():
    stream = torch.cuda.Stream()
    fake.pause(stream.cuda_stream, True)
    return stream


def finish(stream):
    fake.pause(stream.cuda_stream, False)
    stream.synchronize()


def scribble(size):
    return [(pinned(size), pinalloc.zeros(size, "u1")) for _ in range(3)]


def test_many_ranks_build_the_adapter_once(tmp_path):
    """It comes first, and so fills the cache for the rest."""
    compiler = tmp_path / "count compilations"
    compiler.write_text(f'#!/bin/sh\necho >>"{tmp_path}/log"\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    script = "import torch, pinalloc; assert pinalloc.state(torch.ones(9).pin_memory()) == 3"
    for rank in [python(script, PINALLOC_TORCH="1", CXX=f"'{compiler}'") for _ in range(3)]:
        assert "pinalloc" not in errors_of(rank)
    assert (tmp_path / "log").read_text() == "\n"


def test_without_the_variable_pytorch_loads_nothing_of_ours():
    errors_of(python("import sys, torch; assert 'pinalloc' not in sys.modules"))


@isolated
def test_every_kind_of_pinned_tensor_is_ours():
    pinalloc.torch.install()
    loader = torch.utils.data.DataLoader(Batches([(5, 1)]), pin_memory=True, num_workers=1)
    download = torch.ones(9).cuda().to("cpu", non_blocking=True)
    for tensor in (pinned(1), torch.ones(MIB).pin_memory(), next(iter(loader)), download):
        assert tensor.is_pinned()
        assert tensor.data_ptr() % 256 == 0
        assert pinalloc.state(tensor) == pinalloc.state(tensor.untyped_storage()) == State.DEVICE
    assert pinned(0).numel() == 0
    assert pinned(10, 7).resize_(MIB)[9] == 7
    assert fake.calls(b"cuMemHostAlloc") == 0


@isolated
def test_a_large_tensor_is_not_rounded_up():
    pinalloc.torch.install()
    tensor = pinned(65 * MIB)
    assert fake.pinned_bytes() == tensor.nbytes


@isolated
def test_installing_late_and_again():
    older, stream = pinned(MIB, 1), stalled_stream()
    pinalloc.torch.install()
    first = pinned(MIB, 2)
    pinalloc.torch.install(pinalloc.Allocator(alignment=1 << 16, preferred_device=0))
    second = pinned(10, 3)
    pinalloc.torch.install()
    assert second.data_ptr() % (1 << 16) == 0
    with torch.cuda.stream(stream):
        results = [tensor.cuda(non_blocking=True) for tensor in (older, first, second)]
    del older, first, second
    scribble(MIB)
    torch._C._host_emptyCache()  # the fake aborts if memory goes while a copy is pending
    finish(stream)
    assert [result.cpu().unique().item() for result in results] == [1, 2, 3]


@pytest.mark.parametrize("is_default", [False, True])
@isolated
def test_later_copies_are_free_and_held_by_whichever_thread_frees(is_default):
    pinalloc.torch.install()
    hosts, target = [pinned(MIB, 1)], torch.empty(MIB, dtype=torch.uint8, device="cuda")
    stream = torch.cuda.default_stream() if is_default else torch.cuda.Stream()
    with torch.cuda.stream(stream):
        target.copy_(hosts[0], non_blocking=True)
        pinalloc.wait_holds()
        fake.pause(stream.cuda_stream, True)
        before = pinalloc.stats().driver_calls
        target.copy_(hosts[0].fill_(2), non_blocking=True)
        assert pinalloc.stats().driver_calls == before
    thread = threading.Thread(target=hosts.clear)
    thread.start()
    thread.join()
    scribble(MIB)
    finish(stream)
    assert target.cpu().unique().item() == 2
    pinalloc.wait_holds()
    assert pinalloc.stats().live_bytes == pinalloc.stats().held_bytes == 0


@isolated
def test_an_array_is_held_without_install():
    stream = stalled_stream()
    with torch.cuda.stream(stream):
        result = torch.from_numpy(pinalloc.zeros(MIB, "u1")[5:]).cuda(non_blocking=True)
    pinalloc.empty(MIB, "u1").fill(1)
    finish(stream)
    assert not result.cpu().any()
    assert pinalloc.state(pinned(10)) == State.UNKNOWN


@isolated
def test_a_copy_that_cannot_be_held_is_waited_for():
    pinalloc.torch.install()
    fake.fail_from(b"cuEventRecord", 1, 0)
    result = pinned(MIB, 1).cuda(non_blocking=True)
    scribble(MIB)
    assert result.cpu().all()


@isolated
def test_a_graph_keeps_its_tensor_until_it_is_gone():
    pinalloc.torch.install()
    target, graph = torch.empty(MIB, dtype=torch.uint8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        target.copy_(pinned(MIB, 5), non_blocking=True)
    scribble(MIB)
    graph.replay()
    assert target.cpu().unique().item() == 5
    del graph
    pinalloc.wait_holds()
    assert pinalloc.stats().held_bytes == 0


@isolated
def test_statistics_and_emptying_the_cache():
    def read(*names):
        return [torch.cuda.host_memory_stats()[name] for name in names]

    torch.cuda.init()
    older = pinned(MIB)
    pinalloc.torch.install()
    tensors = [pinned(3 * MIB), pinned(5 * MIB)]
    assert read("active_requests.current", "active_bytes.current") == [3, 9 * MIB]
    assert read("allocated_bytes.current", "num_host_alloc") == [fake.pinned_bytes(), 3]
    del older, tensors[1]
    torch._C._host_emptyCache()
    assert fake.pinned_bytes() == 3 * MIB
    assert read("allocated_bytes.current", "allocated_bytes.peak") == [3 * MIB, 9 * MIB]
    torch.cuda.reset_peak_host_memory_stats()
    torch.cuda.reset_accumulated_host_memory_stats()
    assert read("allocated_bytes.peak", "allocated_bytes.freed") == [3 * MIB, 0]


@isolated
def test_a_full_budget_waits_for_copies_and_then_names_its_cause():
    pinalloc.configure(max="20M")
    pinalloc.torch.install()
    results = [pinned(8 * MIB, value).cuda(non_blocking=True) for value in range(9)]
    assert [result.cpu()[-1] for result in results] == list(range(9))
    with pytest.raises(torch.OutOfMemoryError, match="budget"):
        pinned(21 * MIB)


@isolated
def test_a_request_that_pins_gives_up_the_gil():
    pinalloc.torch.install()
    fake.block(b"cuMemHostRegister_v2")
    thread = threading.Thread(target=lambda: torch.tensor([1, 2], pin_memory=True))
    thread.start()
    fake.wait_until_blocked()
    fake.unblock()
    thread.join()


@isolated
def test_hold_takes_pytorchs_streams_and_register_its_storages():
    os.environ["FAKE_CUDA_DEVICES"] = "2"
    streams = [torch.Stream(device="cuda"), torch.cuda.Stream(), torch.cuda.default_stream(1)]
    array = pinalloc.empty(10)
    for stream in [*streams, torch.Stream(device="cpu")]:
        pinalloc.hold(array, stream)
    assert (pinalloc.query(array).holds, fake.contexts_started()) == (3, 2)
    pinalloc.hold(torch.empty(0), streams[0])
    tensor = torch.ones(MIB)
    with pinalloc.register(tensor.untyped_storage()):
        assert tensor[-1:].is_pinned()
        assert tensor.cuda(non_blocking=True).cpu().all()
    assert not tensor.is_pinned()


@isolated
def test_workers_do_not_inherit_numpy_allocator():
    class States(Batches):
        def __getitem__(self, index):
            return int(pinalloc.state(np.ones(1000))), fake.contexts_started()

    with pinalloc.numpy_allocator():
        loader = torch.utils.data.DataLoader(States("ab"), batch_size=None, num_workers=2)
        assert list(loader) == [[State.UNKNOWN, 0]] * 2


@pytest.mark.parametrize("first", ["torch", "sys"])
def test_numpy_allocator_protects_whichever_is_imported_first(first):
    assert errors_of(python(f"import {first}, pinalloc\n{LOADER}")) == ""


@pytest.mark.parametrize("first", ["torch", "sys"])
def test_numpy_allocator_is_refused_without_a_compiler(first, tmp_path):
    process = python(
        f"import {first}, pinalloc\n{LOADER}", CXX="absent", XDG_CACHE_HOME=str(tmp_path)
    )
    assert "needs a C++ compiler" in errors_of(process, 1).splitlines()[-1]


@isolated
def test_what_stands_in_the_way_is_named(tmp_path):
    os.environ.update(CXX="sh -c 'echo no such header >&2; false'", XDG_CACHE_HOME=str(tmp_path))
    with pytest.raises(RuntimeError, match="no such header"):
        pinalloc.torch.install()
    torch.__version__ = "2.7.1+cu126"
    with pytest.raises(RuntimeError, match=r"2\.8 or later, and this is 2\.7\.1"):
        pinalloc.torch.install()
    with pytest.warns(RuntimeWarning, match="call pinalloc.hold"):
        pinalloc.empty(10)


@isolated
def test_with_no_gpu_nothing_is_refused(tmp_path):
    os.environ.update(FAKE_CUDA_DEVICES="0", CXX="absent", XDG_CACHE_HOME=str(tmp_path))
    with pinalloc.numpy_allocator():
        assert pinalloc.state(np.ones(5)) == State.LOCKED


def test_exit_with_copies_pending_after_the_driver_has_gone():
    script = """
        import ctypes, pinalloc, torch
        pinalloc.torch.install()
        live, leaked = torch.ones(100).pin_memory(), torch.ones(1 << 20).pin_memory()
        results = [tensor.cuda(non_blocking=True) for tensor in (live, live, leaked, leaked)]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
    """
    assert errors_of(python(script, FAKE_CUDA_SHUTDOWN_AT_EXIT="1")) == ""


def outcome_of(seed, how):
    def run():
        if how == "ours":
            pinalloc.torch.install()
        pinalloc._protect._is_settled = how == "unprotected"
        sender.send(Program(seed, how != "theirs").run(200))

    receiver, sender = multiprocessing.Pipe()
    fake.in_child(run)
    return receiver.recv()


@pytest.mark.parametrize("seed", range(int(os.environ.get("PIN_TORCH_SEEDS", 4))))
def test_a_random_program_gets_the_same_data(seed):
    digest, wrong = outcome_of(seed, "theirs")
    assert wrong == 0
    assert outcome_of(seed, "ours") == (digest, 0)


def test_that_program_fails_without_the_holds(monkeypatch):
    # A child would free PyTorch's own tensors, and the fake aborts if large arrays are unpinned.
    monkeypatch.setattr(Program, "do_fork", lambda self: None)
    monkeypatch.setattr(Program, "new_host", lambda self: array_of(self.rng.randrange(1, 256)))
    monkeypatch.setattr(Program, "do_load", lambda self: None)
    assert outcome_of(0, "unprotected")[1] > 0


def array_of(value):
    return torch.from_numpy(pinalloc.empty(1000, "u1")).fill_(value), value
