#!/usr/bin/env bash
# fortran.sh - the Fortran module, with gfortran and with each compiler that TEST_FORTRAN lists.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need gfortran
need_memlock
[[ ${CFLAGS-} != *-fsanitize=* ]] || skip "the library was built with a sanitizer"
export LD_LIBRARY_PATH=$build/.libs:$fakes
read -ra others <<<"${TEST_FORTRAN-}"
((${#others[@]})) || echo "skipped in part: TEST_FORTRAN names no other compiler"

# A driver pins no file on a disk for writing.  This one in memory has no name to leave behind.
WINDOW=$(mktemp -p /dev/shm) || skip "/dev/shm cannot be written"
exec 8<>"$WINDOW"
rm "$WINDOW"
export WINDOW=/proc/self/fd/8

# tries COMPILER [OPTION...]
tries()
{
	rm -f ./*.mod
	run "$@" "$build/bindings/fortran/pinalloc.f90" "$source/testsuite/bindings/arrays.f90" -o arrays \
		-L"$build/.libs" -lpinalloc "$fakes/libcuda.so.1" -Wl,--allow-shlib-undefined
	run ./arrays locked
	expect good
	run env PINALLOC_PLUGINS=cuda ./arrays device
	[[ $output == good ]] || fail "something has warned"
	run env PINALLOC_PLUGINS=cuda FAKE_CUDA_DEVICES=0 PINALLOC_MAX=4M ./arrays no-device
	[[ $output == good ]] || fail "something has warned without a device"
	! output=$(./arrays fail 2>&1) || fail "a failure without stat did not stop the program"
	expect "pinalloc: cannot pin 16 TiB"
}

tries gfortran -std=f2018 -Wall -Wextra -Werror -fcheck=all
tries gfortran -fdefault-integer-8
for compiler in "${others[@]}"; do
	options=()
	[[ $compiler != *flang*19 ]] || options=(-mmlir -allow-assumed-rank) # the default from LLVM 20
	tries "$compiler" "${options[@]}"
done
