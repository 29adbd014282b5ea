#!/bin/bash
# offload.sh - libgomp's real nvptx plugin over the fake driver: blocks are pinned in its contexts.
# shellcheck source=testsuite/omp/checks.bash
. "${abs_top_srcdir:?}/testsuite/omp/checks.bash"

use_compilers gcc g++
[[ $(gcc -print-file-name=libgomp-plugin-nvptx.so.1) == /* ]] ||
	skip "libgomp's nvptx plugin is not installed"
export PINALLOC_PLUGINS=cuda PINALLOC_PLUGIN_PATH=$abs_top_builddir/plugins/.libs FAKE_CUDA_DEVICES=3
export ASAN_OPTIONS=detect_leaks=0:${ASAN_OPTIONS:-} # libgomp keeps its devices' records
flags+=(-foffload=disable)
build offloader gcc "$sources/offloader.c" -I"$sources/.."

# sees OUTPUT STEP...
sees() {
	expect "$1 " preloaded ./offloader "${@:2}" show
	expect "$1 " ./offloader-linked "${@:2}" show
}

echo "== the runtime's own context, in either order and from any thread"
for steps in "alloc map -1" "map -1 alloc map -1" "thread map -1" "map -1 thread map -1"; do
	read -ra words <<<"$steps"
	OMP_DEFAULT_DEVICE=2 sees "001 direct device" "${words[@]}"
	sees "010 direct device" choose 1 "${words[@]}"
done
sees "010 direct device" map 1 thread map 1
OMP_DEFAULT_DEVICE=2 sees "010 none device" own alloc
sees "010 direct device" map 1 pause thread map 1

echo "== OpenACC's device"
sees "100 none device" alloc queue
sees "001 direct device" number 2 thread acc
ACC_DEVICE_NUM=2 sees "001 direct device" alloc acc

echo "== a default device that cannot be had"
FAKE_CUDA_ATTRIBUTE_20_0=3 sees "010 none device" alloc

echo "== device numbers"
sees "001 none device" on 2
sees "010 none device" prefer 1
OMP_DEFAULT_DEVICE=1 sees "010 none device" on 3
OMP_DEFAULT_DEVICE=1 sees "refused 010 none device" on 4 prefer 4

echo "== with offloading disabled"
OMP_TARGET_OFFLOAD=disabled sees "000 idle locked" alloc
OMP_TARGET_OFFLOAD=" Disabled" sees "010 none device" own alloc
OMP_TARGET_OFFLOAD=disabled sees "010 none device" alloc own alloc

echo "== a forked child exits"
FAKE_CUDA_CHILD_ERROR=3 sees "child 100 none device" alloc fork
FAKE_CUDA_CHILD_ERROR=3 sees "child 100 direct device" count alloc fork map 0
gcc "${flags[@]}" -fPIC -shared "$sources/offloader.c" -I"$sources/.." -o offloader.so -lpinalloc-omp -ldl
gcc "$sources/loader.c" -o loader -ldl
[[ $preload != "$library" ]] ||
	FAKE_CUDA_CHILD_ERROR=3 expect "child 100 none device " ./loader with ./offloader.so alloc fork show

echo "== the end of a context"
sees "000 direct pageable" init alloc acc shutdown
sees "100 direct device" init alloc acc shutdown init acc
sees "100 direct device" alloc init acc shutdown alloc acc
sees "010 direct device" alloc acc shutdown map 1
sees "010 direct device" init alloc shutdown number 1 acc
sees "100 direct device" alloc map 0 pause map 0
sees "100 none device 100 none device" late alloc
# The driver's own memory would die with the runtime's context, so it comes from a primary one.
PINALLOC_METHOD=driver sees "100 direct device" init alloc acc shutdown
