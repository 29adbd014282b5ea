"""A CUDA build of PyTorch, on the stand-in for its runtime."""

import json
import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import fake
import numpy as np
import pinalloc
import pytest
import torch
from differential import Batches, Program
from fake import MIB, isolated
from pinalloc import State

PAGE = os.sysconf("SC_PAGESIZE")  # what a region has to spare, as the driver promises no alignment
EXAMPLES = Path(__file__).parents[2] / "examples"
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
    assert fake.pinned_bytes() == pinalloc.stats().pinned_bytes + PAGE * pinalloc.stats().regions


@isolated
def test_a_large_tensor_is_not_rounded_up():
    pinalloc.torch.install()
    tensor = pinned(65 * MIB)
    assert fake.pinned_bytes() == tensor.nbytes + PAGE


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
def test_each_graph_that_copies_a_tensor_holds_it():
    pinalloc.torch.install()
    host, target = pinned(MIB, 5), torch.empty(MIB, dtype=torch.uint8, device="cuda")
    graphs = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()]
    for index in range(2):
        with torch.cuda.graph(graphs[index]):
            target.copy_(host, non_blocking=True)
    del host, graphs[0]
    scribble(MIB)
    graphs[0].replay()
    assert target.cpu().unique().item() == 5


@isolated
def test_a_fork_has_nothing_to_copy():
    def method_with(allocator):
        reserved = pinalloc.torch.install(allocator)
        pinalloc.reserve(MIB, reserved)
        regions, tensor = pinalloc.stats().regions, pinned(MIB)
        assert pinalloc.stats().regions == regions
        return pinalloc.query(tensor).method

    pinalloc.torch.install()
    assert fake.calls(None) == 0
    assert method_with(None) == method_with(pinalloc.Allocator(preferred_device=0)) == "driver"
    assert method_with(pinalloc.Allocator(fork="copy")) == "register"
    with pytest.raises(TypeError, match="not a pinalloc.Allocator"):
        pinalloc.torch.install("cuda")


def test_a_second_interpreter_does_not_mislead_it_about_the_gil():
    script = """
        import _interpreters, pinalloc, torch
        pinalloc.torch.install()
        _interpreters.destroy(_interpreters.create())
        assert torch.ones(1 << 20).pin_memory().is_pinned()
    """
    errors_of(python(script))


@pytest.mark.parametrize("kind", ["segment", "range"])
@isolated
def test_closing_waits_for_a_copy_but_not_for_a_graph(kind):
    owner = (
        pinalloc.Segment(size=MIB) if kind == "segment" else pinalloc.register(np.zeros(MIB, "u1"))
    )
    host = torch.frombuffer(getattr(owner, "array", owner), dtype=torch.uint8).fill_(3)
    target, graph = torch.empty(MIB, dtype=torch.uint8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        target.copy_(host, non_blocking=True)
    stream = stalled_stream()
    with torch.cuda.stream(stream):
        result = host[7:].cuda(non_blocking=True)
    threading.Timer(0.2, fake.pause, (stream.cuda_stream, False)).start()
    if kind == "range":
        owner.close()
    del owner, host
    assert stream.query()
    assert fake.pinned_bytes() == 0
    assert result.cpu().unique().item() == 3


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_the_example_of_a_shared_ring(start):
    assert run_example("torch_ring.py", start) == "40 batches arrived whole\n"


def test_the_example_of_a_weight_file(tmp_path):
    rng = np.random.default_rng(1)
    weights = {
        "large": rng.random((5000, 1000), "f4"),
        "none": np.ones(0, "f4"),
        "small": np.ones(7, "f4"),
    }
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, array in weights.items():
        header[name] = {
            "dtype": "F32",
            "shape": array.shape,
            "data_offsets": [end, end := end + array.nbytes],
        }
    text, data = json.dumps(header).encode(), b"".join(map(np.ndarray.tobytes, weights.values()))
    (tmp_path / "model").write_bytes(len(text).to_bytes(8, "little") + text + data)
    assert run_example("torch_safetensors.py", tmp_path / "model").splitlines() == [
        f"{name}: torch.float32 {array.shape}, sum {array.sum(dtype='f8'):.2f}"
        for name, array in weights.items()
    ]


@isolated
def test_statistics_and_emptying_the_cache():
    def read(*names):
        return [torch.cuda.host_memory_stats()[name] for name in names]

    torch.cuda.init()
    older = pinned(MIB)
    pinalloc.torch.install()
    tensors = [pinned(3 * MIB), pinned(5 * MIB)]
    assert read("active_requests.current", "active_bytes.current") == [3, 9 * MIB]
    assert read("allocated_bytes.current", "num_host_alloc") == [9 * MIB, 3]
    del older, tensors[1]
    torch._C._host_emptyCache()
    assert fake.pinned_bytes() == 3 * MIB + PAGE
    assert read("allocated_bytes.current", "allocated_bytes.peak") == [3 * MIB, 9 * MIB]
    torch.cuda.reset_peak_host_memory_stats()
    torch.cuda.reset_accumulated_host_memory_stats()
    assert read("allocated_bytes.peak", "allocated_bytes.freed") == [3 * MIB, 0]
    pinned(4 * MIB)
    pinalloc.trim()
    assert read("allocated_bytes.current", "allocated_bytes.peak") == [3 * MIB, 7 * MIB]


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
    fake.block(b"cuMemHostAlloc")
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
