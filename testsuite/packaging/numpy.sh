#!/usr/bin/env bash
# numpy.sh - Python loads the library late, and the NumPy example's array is pinned until dropped.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need_memlock
[[ ${CFLAGS-} != *-fsanitize=* ]] || skip "Python cannot load a library built with a sanitizer"
python=python3
"$python" -c 'import numpy' 2>/dev/null || python=/usr/bin/python3
"$python" -c 'import numpy' 2>/dev/null || skip "NumPy is not installed"
library=$build/.libs/libpinalloc.so

run "$python" "$source/examples/numpy_array.py" "$library"
expect "(480, 640) array: locked, sum 153600.0"

run env PYTHONPATH="$source/examples" "$python" -B - "$library" <<'END'
import ctypes, re, sys
from numpy_array import load, pinned_empty

def locked_kib():
    return sum(map(int, re.findall(r"^Locked:\s*(\d+)", open("/proc/self/smaps").read(), re.M)))

lib = load(sys.argv[1])
view = pinned_empty(lib, (1024, 256), "int32")[10:]
lib.pin_trim()
assert locked_kib() >= 1024, "a view must keep its block"
del view
lib.pin_trim()
assert locked_kib() == 0, "the last view must free its block"
assert pinned_empty(lib, (0, 3), "int8").shape == (0, 3)
try:
    pinned_empty(lib, (1 << 60,), "int8")
    sys.exit("an absurd size must fail")
except MemoryError as error:
    assert str(error)
END
