# shellcheck shell=bash
# llvm.bash - what the tests on LLVM's offload library share.  LLVM_DIR has bin/clang and lib/.
# shellcheck source=testsuite/omp/offloading.bash
. "${abs_top_srcdir:?}/testsuite/omp/offloading.bash"

[[ -n ${LLVM_DIR:-} ]] || skip "LLVM_DIR does not name an LLVM with its offload library"
[[ -e $LLVM_DIR/lib/libomptarget.so ]] || fail "there is no libomptarget in $LLVM_DIR/lib"
PATH=$LLVM_DIR/bin:$PATH
export LIBRARY_PATH=$LLVM_DIR/lib
LD_LIBRARY_PATH+=:$LLVM_DIR/lib:$LLVM_DIR/../x86_64-linux-gnu
use_compilers clang clang++
clang "${flags[@]}" -c "$sources/meter.c"

for_amd=(--offload-arch=gfx90a -nogpulib)

# The calls of the data directives are the same for every GPU, and need no image of their own.
compile_for_gpu() {
	clang "${flags[@]}" "${for_amd[@]}" --offload-host-only -c "$sources/$1.c" "${@:2}"
}

# Each passes alone too.
run_common_cases() {
	local mode
	for mode in alone "${modes[@]}"; do
		expect "" under "$mode" ./llvm-cases host_address
		expect "" under "$mode" ./llvm-cases mapped_between
	done
	for mode in "${omp_modes[@]}"; do
		expect "" under "$mode" ./llvm-cases direct_copies
		expect "" under "$mode" ./llvm-cases direct_on_every_device
		expect "" under "$mode" ./llvm-cases host_memory_resizes
		expect "" under "$mode" ./llvm-cases host_memory_frees_the_old_way
		expect late under "$mode" ./llvm-cases exit_is_told
		[[ ! -s errors ]] || fail "the exit was not quiet: $(<errors)"
	done
	echo "== host memory that we cannot give"
	for setting in PINALLOC_MAX=0 PINALLOC_MAX=1M PINALLOC_PLUGINS=none; do
		expect "" under --omp env "$setting" ./llvm-cases host_address
		expect "" under --omp env "$setting" ./llvm-cases host_memory_resizes
		expect "" under --omp env "$setting" ./llvm-cases omp_free_takes_host_memory
	done
}

# run_module_cases ROUNDS ARGUMENT...: the arguments give a module its image.
run_module_cases() {
	echo "== the only image comes with a module"
	clang "${flags[@]}" -fPIC -shared "${@:2}" -o image.so
	clang "${flags[@]}" "$sources/unloading.c" -o unloading -rdynamic
	expect "" under --omp ./unloading ./image.so "$1"
	clang "${flags[@]}" -fPIC -c "$sources/constructor.c"
	clang "${flags[@]}" -shared constructor.o -Wl,--no-as-needed,-z,now,-z,nodelete ./image.so -o constructor.so
	clang "$sources/loader.c" -o loader
	expect $'served\nserved' under --omp ./loader local ./constructor.so
}

# numbered PROGRAM KINDS ORDINALS: the trace shows which of CUDA's GPUs each allocator has asked about.
numbered() {
	local asked
	rm -f trace.json
	PINALLOC_PLUGINS=cuda expect "$2" under "--omp --trace trace.json" "$1" numbers
	asked=$(sed -n 's/.*"cuDeviceGetName".*"arguments":"[^"]*\([0-9]\)".*/\1/p' trace.json | tr -d '\n')
	[[ $asked == "$3" ]] || fail "$1: its devices are CUDA's $asked, not $3"
}
