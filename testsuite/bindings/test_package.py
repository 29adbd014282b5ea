"""The installed Python package.  FAKE_DRIVERS names the folder of the fake CUDA driver."""

import concurrent.futures
import ctypes
import gc
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import sysconfig
import textwrap
import warnings
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pinalloc
import pytest
from pinalloc import State

MIB = 1 << 20
HEADER = (Path(__file__).parents[2] / "include/pinalloc.h").read_text()
ON_FAKE = """
import ctypes, threading, types, numpy as np, pinalloc
cuda = ctypes.CDLL("libcuda.so.1")
context, stream, device = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
assert not (cuda.cuCtxSetCurrent(context) or cuda.cuStreamCreate(ctypes.byref(stream), 1))
assert not cuda.cuMemAlloc_v2(ctypes.byref(device), ctypes.c_size_t(1 << 20))
def member(table, index, *types):
    address = (ctypes.c_void_p * 20).in_dll(cuda, table)[index]
    return ctypes.CFUNCTYPE(None, *types)(address)
"""


def locked_bytes():
    pinalloc.trim()
    smaps = Path("/proc/self/smaps").read_text()
    return 1024 * sum(map(int, re.findall(r"^Locked:\s*(\d+)", smaps, re.MULTILINE)))


def run(code, **settings):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0, result.stderr
    return result


def run_on_fake(code):
    folder = os.environ["FAKE_DRIVERS"]
    return run(ON_FAKE + textwrap.dedent(code), PINALLOC_PLUGINS="cuda", LD_LIBRARY_PATH=folder)


@pytest.fixture(autouse=True)
def _nothing_is_left():
    yield
    gc.collect()
    assert pinalloc.stats().live_bytes == 0


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ((5,), {}),
        (((),), {}),
        (((0, 3), "i1"), {}),
        (([2, 3, 4], np.float32, "F"), {}),
        ((), {"shape": (300, 200), "dtype": [("a", "<i4"), ("b", "f8", 3)], "order": "F"}),
        ((4, object), {}),
        ((4, "U"), {}),
        ((4, "M8[s]"), {"like": np.empty(1)}),
    ],
)
def test_empty_and_zeros_take_what_numpys_take(arguments, keywords):
    for ours, theirs in ((pinalloc.empty, np.empty), (pinalloc.zeros, np.zeros)):
        array, model = ours(*arguments, **keywords), theirs(*arguments, **keywords)
        assert (array.shape, array.dtype, array.strides) == (
            model.shape,
            model.dtype,
            model.strides,
        )
        assert array.flags == model.flags
        assert pinalloc.state(array) == State.LOCKED
        assert pinalloc.state(model) == State.UNKNOWN
    assert np.array_equal(array, model)


def test_zeros_clears_a_reused_block():
    pinalloc.empty(MIB, "u1").fill(7)
    assert not pinalloc.zeros(MIB, "u1").any()


@pytest.mark.parametrize(
    "view_of", [lambda a: a[10:].T, memoryview, np.from_dlpack, np.ctypeslib.as_ctypes]
)
def test_any_view_keeps_the_block_and_its_allocator(view_of):
    array = pinalloc.Allocator(alignment=8192).zeros(MIB, "u1")
    assert array.ctypes.data % 8192 == 0
    view = view_of(array)
    del array
    gc.collect()
    assert locked_bytes() >= MIB
    assert view[100] == 0
    del view
    gc.collect()
    assert locked_bytes() == 0


def test_an_array_lasts_through_the_interpreters_exit():
    code = """
        import os, pinalloc
        class Late:
            def __del__(self, write=os.write):
                write(1, self.array[:2].tobytes())
        late = Late()
        late.array = pinalloc.Allocator(pool_size=1 << 21).empty(1 << 20, "u1")
        late.array.fill(65)
    """
    assert run(code).stdout == "AA"


def test_numpys_own_arrays_are_pinned_inside_the_with():
    with pinalloc.numpy_allocator():
        inside = np.arange(1000) * 2
        with pinalloc.numpy_allocator(pinalloc.Allocator(pinned=False)):
            assert pinalloc.state(np.ones(5)) == State.PAGEABLE
        parsed = np.fromstring("1 " * 10000, sep=" ")  # resized without the GIL
    inside.resize(100000, refcheck=False)
    assert (inside[999], inside[-1], parsed.sum()) == (1998, 0, 10000)
    assert pinalloc.state(inside[-1:]) == pinalloc.state(parsed) == State.LOCKED
    assert pinalloc.state(inside + 1) == State.UNKNOWN


@pytest.mark.parametrize(
    "make", [lambda: np.ones((300, 200))[::-1, ::2], lambda: bytearray(MIB), lambda: np.ones(0)]
)
def test_register_pins_for_the_length_of_the_with(make):
    array = make()
    with pytest.raises(KeyError), pinalloc.register(array) as same:
        assert same is array
        if len(array):
            assert pinalloc.state(array) == State.LOCKED
            assert locked_bytes() >= 300 * 200 * 8 - 8
        raise KeyError
    assert pinalloc.state(array) == State.UNKNOWN
    assert locked_bytes() == 0


def test_a_registration_keeps_its_array_until_it_is_closed():
    array = np.ones(MIB, "u1")
    address, alive = array.ctypes.data, weakref.ref(array)
    registration = weakref.ref(pinalloc.register(array))
    del array
    gc.collect()
    assert pinalloc.state(address) == State.LOCKED
    assert pinalloc.query(alive()).block_size >= MIB
    registration().close()
    assert (pinalloc.state(address), alive()) == (State.UNKNOWN, None)


def test_register_decorates_a_function():
    array = np.ones(1000)
    state_inside = pinalloc.register(array)(lambda: pinalloc.state(array))
    assert [state_inside(), state_inside()] == [State.LOCKED] * 2
    assert pinalloc.state(array) == State.UNKNOWN


def test_a_hold_needs_no_gpu_and_no_data():
    pinalloc.hold(pinalloc.empty(1), 0)
    pinalloc.hold(np.empty(0), 0, "cuda")
    pinalloc.wait_holds()
    assert pinalloc.stats().held_bytes == 0


def test_reserve_pins_ahead_and_query_describes():
    pinalloc.trim()
    pinalloc.reserve(2 * MIB)
    calls = pinalloc.stats().kernel_calls
    array = pinalloc.empty(MIB, "u1")
    assert pinalloc.stats().kernel_calls == calls
    info = pinalloc.query(array[100:])
    assert (info.block, info.block_size, info.region_size) == (array.ctypes.data, MIB, 2 * MIB)
    assert (info.state, info.method, info.provider, info.plugins) == (
        State.LOCKED,
        "mlock",
        None,
        (),
    )


def test_configure():
    run("""
        import pinalloc, pytest
        pinalloc.configure(max="2M", strict=True, allocator="alignment=4096, pinned=true")
        assert pinalloc.stats().budget_bytes == 2 << 20
        assert pinalloc.empty(1).ctypes.data % 4096 == 0
        for settings, error, cause in [
            (dict(max="lots"), ValueError, "lots"),
            (dict(colour=1), ValueError, "colour"),
            (dict(trace="a,max=1"), ValueError, "comma"),
            (dict(threads=False), OSError, "too late"),
        ]:
            with pytest.raises(error, match=cause):
                pinalloc.configure(**settings)
    """)


def test_a_forked_child_does_not_inherit_numpy_allocator():
    run("""
        import os, numpy as np, pinalloc
        with pinalloc.numpy_allocator():
            with pinalloc.numpy_allocator():
                child = os.fork()
                states = [pinalloc.state(np.ones(5))]
            states.append(pinalloc.state(np.ones(5)))
        with pinalloc.numpy_allocator():
            states.append(pinalloc.state(np.ones(5)))
        assert states == ([2, 2, 2] if child else [0, 0, 2]), states
        assert not child or os.wait()[1] == 0
    """)


def test_the_command_comes_with_the_package():
    def command(*words):
        return subprocess.check_output([sys.executable, "-m", "pinalloc", *words], text=True)

    assert pinalloc.__version__ in command("info")
    assert "0 failed" in command("selftest", "blocks")
    status = command("run", "--", "cat", "/proc/self/maps", "/proc/self/status")
    assert "libpinalloc-preload.so" in status
    assert not int(re.findall(r"SigIgn:\s*(\w+)", status)[0], 16) & 1 << signal.SIGPIPE - 1


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_threads_share_arrays_without_the_gil():
    def churn(seed):
        for step in range(3000):
            array = pinalloc.zeros(1 + (seed + step) ** 2 % 9000, "i4")
            assert not array.any()
            array.fill(step)
            shared[step % len(shared)] = array

    shared = [None] * 7
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert all(array.min() == array.max() for array in shared)
    assert not sys._is_gil_enabled()
    shared.clear()


def test_a_registered_buffer_cannot_move():
    with pinalloc.register(bytearray(100)) as buffer, pytest.raises(BufferError):
        buffer.extend(bytes(MIB))


def test_errors_have_the_librarys_words():
    with pytest.raises(MemoryError, match="budget"):
        pinalloc.empty(1 << 44, "u1")
    with pytest.raises(MemoryError, match="budget"), pinalloc.numpy_allocator():
        np.empty(1 << 44, "u1")
    with pytest.raises(ValueError, match="negative"):
        pinalloc.zeros(-1)
    with pytest.raises(ValueError, match="alignment"):
        pinalloc.Allocator(alignment=3)
    with pytest.raises(ValueError, match="nearest"):
        pinalloc.Allocator(partition="everywhere")
    with pytest.raises(ValueError, match="range"):
        pinalloc.Allocator(pool_size=-1)
    with pytest.raises(TypeError, match="colour"):
        pinalloc.Allocator(colour=1)
    with pytest.raises(OSError, match='"cdua" is not in use'):
        pinalloc.hold(pinalloc.empty(1), 0, "cdua")
    with pytest.raises(ValueError, match="no live block"):
        pinalloc.query(np.empty(5))
    with pytest.raises(ValueError, match="reserve -1"):
        pinalloc.reserve(-1)
    with pytest.raises(MemoryError, match="budget"):
        pinalloc.reserve(1 << 44)
    assert pinalloc.state(np.empty(5)) == State.UNKNOWN


def test_a_fallback_lives_as_long_as_its_arrays():
    spare = pinalloc.Allocator(pinned=False)
    array = pinalloc.Allocator(pool_size=10, fallback="allocator_fb", fb_data=spare).zeros(
        MIB, "u1"
    )
    del spare
    gc.collect()
    assert pinalloc.state(array) == State.PAGEABLE
    assert not array.any()


def test_a_downgrade_is_a_warning_at_the_callers_line():
    lenient = pinalloc.Allocator(pool_size=10, fallback="default_mem_fb")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert pinalloc.state(lenient.empty(100)) == State.PAGEABLE
    assert [(item.category, item.filename) for item in caught] == [
        (pinalloc.DowngradeWarning, __file__)
    ]
    assert "pool_size" in str(caught[0].message)
    assert pinalloc.stats().downgrades_pool_size == 1


def test_a_workers_downgrade_is_not_lost():
    result = run("""
        import contextvars, threading, numpy as np, pinalloc
        with pinalloc.numpy_allocator(pinalloc.Allocator(pool_size=10, fallback="default_mem_fb")):
            context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(np.empty, 100)).start()
    """)
    assert "DowngradeWarning" in result.stderr


def test_no_view_is_taken_during_a_resize():
    run("""
        import contextlib, threading, time, types, pinalloc
        box = types.SimpleNamespace(array=pinalloc.zeros(1000), is_over=False)
        def resize():
            while not box.is_over:
                for size in (1 << 18, 1000):
                    with contextlib.suppress(ValueError):
                        box.array.resize(size)
        thread = threading.Thread(target=resize)
        thread.start()
        try:
            for _ in range(50):
                view = box.array[:16]
                time.sleep(0.001)
                assert view.ctypes.data == box.array.ctypes.data
                del view
                time.sleep(0.001)
        finally:
            box.is_over = True
    """)


def test_the_tables_agree_with_the_header():
    numbers = {name.lower(): int(n) for name, n in re.findall(r"PIN_(\w+) = (\d+)", HEADER)}
    prefixes = {"huge_pages": "huge_", "method": "method_", "fork": "fork_"}
    for trait, (key, values) in pinalloc._traits._TRAITS.items():
        assert numbers[f"atk_{trait}"] == key
        for name, value in values.items():
            assert numbers[f"atv_{prefixes.get(trait, '')}{name}"] == value
    assert all(numbers[f"state_{state.name.lower()}"] == state for state in State)
    assert tuple(re.findall(r"^\tuint64_t (\w+);", HEADER, re.MULTILINE)) == pinalloc.Stats._fields


def work_in_child(array):
    fresh = pinalloc.zeros(1000) + array[:1000]
    return int(pinalloc.state(pinalloc.empty(1000))), fresh.sum()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method, monkeypatch):
    monkeypatch.syspath_prepend(str(Path(__file__).parent))
    array = pinalloc.empty(100000)
    array.fill(2)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(work_in_child, [array] * 3) == [(State.LOCKED, 2000)] * 3
    assert pinalloc.state(array) == State.LOCKED


def test_there_is_one_heap_with_a_library_that_came_first(tmp_path):
    other = tmp_path / "libpinalloc.so.0"
    other.write_bytes((Path(pinalloc.__file__).parent / "lib" / other.name).read_bytes())
    run(f"""
        import ctypes
        first = ctypes.CDLL("{other}")
        import pinalloc
        array = pinalloc.empty(100)
        assert first.pin_state(ctypes.c_void_p(array.ctypes.data)) == 2
        assert "pinalloc/lib/" not in open("/proc/self/maps").read()
    """)


def test_there_is_one_heap_with_a_library_that_comes_later():
    array = pinalloc.empty(100)
    assert ctypes.CDLL("libpinalloc.so.0").pin_state(ctypes.c_void_p(array.ctypes.data)) == 2


def test_a_hold_follows_any_kind_of_stream():
    run_on_fake("""
        pause = member("fake_cuda_control", 0, ctypes.c_void_p, ctypes.c_bool)
        pause(stream, True)
        handle, space = stream.value, types.SimpleNamespace
        kinds = [handle, space(ptr=handle), space(cuda_stream=handle),
                 space(__cuda_stream__=lambda: (0, handle))]
        for kind in kinds:
            array = pinalloc.zeros(1 << 20, "u1")
            assert pinalloc.state(array) == pinalloc.State.DEVICE
            address = ctypes.c_void_p(array.ctypes.data)
            assert not cuda.cuMemcpyHtoDAsync_v2(device, address, ctypes.c_size_t(100), stream)
            pinalloc.hold(array[5:], kind)
            del array
        pinalloc.trim()
        assert pinalloc.stats().held_bytes == len(kinds) << 20
        pause(stream, False)
        assert not cuda.cuStreamSynchronize(stream)
        pinalloc.trim()
        assert pinalloc.stats().held_bytes == 0
        try:
            pinalloc.hold(np.ones(3), 0)
            raise SystemExit("a foreign array was held")
        except ValueError as error:
            assert "no live block" in str(error)
    """)


def test_pinning_releases_the_gil():
    run_on_fake("""
        name = b"cuMemHostRegister_v2"
        kept = []
        def until_it_pins(size):
            regions = pinalloc.stats().regions
            while pinalloc.stats().regions == regions:
                kept.append(pinalloc.empty(size, "u1"))
        for size in (10, 20000, 8 << 20):
            member("fake_control", 5, ctypes.c_char_p)(name)
            thread = threading.Thread(target=until_it_pins, args=(size,))
            thread.start()
            member("fake_control", 7)()  # returns once the thread is in the driver
            member("fake_control", 8)()
            thread.join()
    """)


def test_a_tensor_is_read_through_its_methods():
    array = pinalloc.empty((4, 6), "f4")
    tensor = SimpleNamespace(
        data_ptr=lambda: array.ctypes.data,
        element_size=lambda: 4,
        shape=(4, 6),
        stride=lambda: (6, 1),
    )
    assert pinalloc.state(tensor) == State.LOCKED
    assert pinalloc._extent(tensor) == pinalloc._extent(array)


def test_cupy_takes_its_pinned_memory_from_us():
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    pinalloc.cupy.install()
    memory = cupy.cuda.alloc_pinned_memory(3 * MIB)
    array = np.frombuffer(memory, np.float32)
    assert array.nbytes == 3 * MIB
    del memory
    assert pinalloc.state(array) == State.LOCKED
    assert 3 * MIB <= locked_bytes() < 4 * MIB
    assert pinalloc._handle_of(cupy.cuda.Stream.ptds) == 2


def test_a_segment_lives_as_long_as_its_views():
    segment = pinalloc.Segment(size=MIB + 1, unit=1000, background=True)
    segment.wait()
    assert len(segment) == segment.pinned == MIB + 1
    views = [
        np.frombuffer(segment, "u1")[5:],
        np.ndarray(9, "u1", buffer=segment),
        memoryview(segment),
    ]
    del segment
    while views:
        assert locked_bytes() > MIB
        assert pinalloc.state(views[-1]) == State.LOCKED
        assert not any(views.pop()[:9])
    assert locked_bytes() == 0


def write_through(segment):
    memoryview(segment)[:5] = b"child"
    return segment.pinned, int(pinalloc.state(segment))


def test_a_segment_with_a_path_goes_to_a_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    segment = pinalloc.Segment(Path("pool \udcff"), MIB)
    monkeypatch.chdir("/")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(write_through, (segment,)) == (0, State.PAGEABLE)
    assert memoryview(segment)[:5] == b"child"
    sent = pickle.dumps(pinalloc.Segment(segment.path, read_only=True))
    assert memoryview(pickle.loads(sent)).readonly
    os.unlink(segment.path)
    with pytest.raises(FileNotFoundError):
        pickle.loads(sent)
    with pytest.raises(TypeError, match="with a path"):
        pickle.dumps(pinalloc.Segment(size=1))


@pytest.mark.parametrize(
    ("name", "keywords", "error", "cause"),
    [
        ("", {"size": 1}, IsADirectoryError, "Is a directory"),
        ("absent", {"read_only": True}, FileNotFoundError, "absent: open"),
        ("new", {"size": -1}, ValueError, "negative"),
        ("new", {"size": 1 << 70}, MemoryError, "overflows"),
        ("new", {"size": 1, "pool_size": 5}, ValueError, "only for allocators"),
        ("a\0b", {"size": 1}, ValueError, "null"),
    ],
)
def test_a_bad_segment_names_its_cause(tmp_path, name, keywords, error, cause):
    with pytest.raises(error, match=cause):
        pinalloc.Segment(tmp_path / name, **keywords)
    assert not os.listdir(tmp_path)


def test_ctrl_c_ends_the_wait_for_holds():
    run_on_fake("""
        import signal
        member("fake_cuda_control", 0, ctypes.c_void_p, ctypes.c_bool)(stream, True)
        assert not cuda.cuMemsetD8Async(device, 0, ctypes.c_size_t(1), stream)
        pinalloc.hold(pinalloc.empty(9), stream.value)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            pinalloc.wait_holds()
            raise SystemExit("it did not wait")
        except KeyboardInterrupt:
            pass
    """)
