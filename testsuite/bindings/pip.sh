#!/usr/bin/env bash
# pip.sh - install the Python package from a git URL, and from a wheel that is built from an sdist.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need git
need_memlock
python=${TEST_PYTHON:-/usr/bin/python3}
unset PINALLOC_PLUGIN_PATH MAKEFLAGS MAKELEVEL
export CFLAGS=-O0
pip=("$python" -m pip --quiet)
offline=(--no-index --no-deps --no-build-isolation)

# works FOLDER [PYTHON]
works()
{
	[[ -f $1/pinalloc/py.typed && -f $1/pinalloc/_core.pyi ]] || fail "the package is not typed"
	run env PYTHONPATH="$1" PINALLOC_PLUGINS=cuda LD_LIBRARY_PATH="$fakes" "${2:-$python}" \
		"$source/examples/numpy_array.py"
	expect "array: DEVICE"
	[[ -f $1/pinalloc/_adapter.cpp && -f $1/pinalloc/include/pinalloc.h ]] || fail "it lacks the adapter"
	run env PYTHONPATH="$1" PINALLOC_PLUGINS=cuda LD_LIBRARY_PATH="$fakes" "$1/bin/pinalloc" selftest blocks
	expect "pass  cuda"
	! readelf -d "$1"/pinalloc/{bin/pinalloc,lib/*.so} | grep 'PATH.*[[:]/' || fail "a run path is absolute"
}

# With what is not yet committed, too.
mkdir checkout
git -C "$source" ls-files -z --cached --others --exclude-standard |
	tar -C "$source" --null --ignore-failed-read -T - -c | tar -C checkout -x
git -C checkout init --quiet
git -C checkout add .
git -C checkout -c user.name=test -c user.email=test@localhost commit --quiet --message=test

run "${pip[@]}" install "${offline[@]}" --target from-git "git+file://$work/checkout"
(cd checkout && "$python" -c 'import setuptools.build_meta as b; b.build_sdist("..")' >/dev/null)
rm -rf checkout
works from-git

mkdir without-autotools
for tool in autoreconf autoconf automake aclocal; do
	ln -s /bin/false without-autotools/$tool
done
PATH=$work/without-autotools:$PATH run "${pip[@]}" wheel "${offline[@]}" pinalloc-*.tar.gz
run "${pip[@]}" install "${offline[@]}" --target from-wheel pinalloc-*.whl
works from-wheel
