#!/usr/bin/env bash
# python.sh - the Python package around this build's library, with Debian's Python and TEST_PYTHON.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
source "$source/testsuite/bindings/package.bash"
need_memlock
[[ ${CFLAGS-} != *-fsanitize=* ]] || skip "Python cannot load a library built with a sanitizer"
/usr/bin/python3 -c 'import setuptools, numpy, pip, pytest, wheel' ||
	skip "Debian's NumPy, pip, pytest, setuptools and wheel are not all installed"
[[ -n ${TEST_PYTHON-} ]] || echo "skipped in part: TEST_PYTHON names no Python with NumPy 2"
[[ -n ${TEST_FREE_THREADED-} ]] || echo "skipped in part: TEST_FREE_THREADED names no such Python"

for python in /usr/bin/python3 ${TEST_PYTHON:+"$TEST_PYTHON"} ${TEST_FREE_THREADED:+"$TEST_FREE_THREADED"}; do
	install_package "$python"
	use=(env PYTHONPATH="$work/site" FAKE_DRIVERS="$fakes" CONDA_PREFIX="${python%/bin/*}" "$python" -B)
	run "${use[@]}" -m pytest -q -rs -p no:cacheprovider "$source/testsuite/bindings/test_package.py"
	run "${use[@]}" "$source/examples/numpy_array.py"
	expect "(480, 640) array: LOCKED, sum 153600.0"
done
