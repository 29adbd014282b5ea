#!/bin/bash
# llvm-amd.sh - LLVM's AMDGPU plugin and the real ROCr, over the stand-in for the kernel driver.
# shellcheck source=testsuite/omp/llvm.bash
. "${abs_top_srcdir:?}/testsuite/omp/llvm.bash"

stand_in=$abs_top_builddir/testsuite/fakes/kfd/.libs
[[ -e $stand_in/libkfd.so ]] || skip "the stand-in for AMD's kernel driver was not built"
[[ -n ${ROCM_DIR:-} ]] || skip "ROCM_DIR does not name a folder with ROCr 6"
export PINALLOC_PLUGINS=hsa
LD_LIBRARY_PATH=${LD_LIBRARY_PATH/$fakes/$stand_in}:$ROCM_DIR

printf '%s\n' 'void unused(void);' 'void unused(void) {' '#pragma omp target' '{}' '}' >image.c
clang "${flags[@]}" "${for_amd[@]}" -c image.c

# link_for_amd NAME ARGUMENT...
link_for_amd() {
	clang "${flags[@]}" "${for_amd[@]}" "${@:2}" meter.o image.o -l:libomptarget.devicertl.a \
		-L"$stand_in" -Wl,--no-as-needed -lkfd -o "$1"
}

compile_for_gpu llvm-cases -DPAUSES_DEVICES -o pausing.o
link_for_amd pausing pausing.o -rdynamic
for program in llvm-cases differential costs; do
	compile_for_gpu $program
	link_for_amd $program $program.o
done
link_for_amd linked -Wl,--no-as-needed -lpinalloc-omp llvm-cases.o

for svm in 0 1; do
	echo "== KFD_SVM=$svm"
	export KFD_SVM=$svm
	run_common_cases
	for mode in alone "" --on-use; do
		expect "" under "$mode" ./llvm-cases direct_copies
	done
	expect "" ./linked direct_on_every_device
	expect "" under --omp ./llvm-cases registered_ranges_are_not_told
	expect "" under --omp ./pausing pause_is_told
	for method in register driver; do
		PINALLOC_METHOD=$method expect "" under --omp ./llvm-cases release_is_told
	done
	compare_differential pins
	costs large "1 0" "$((svm ? 4 : 1)) 0"
	costs small "50 0" "$((svm ? 4 : 1)) 0"
	costs host "50 0" "$((svm ? 4 : 2)) 0"
	costs many "50 0" "$((svm ? 200 : 50)) 0"
done
flags+=(-L"$stand_in" "-Wl,--no-as-needed" -lkfd -Wno-unused-command-line-argument)
run_module_cases 10 "${for_amd[@]}" image.c -l:libomptarget.devicertl.a

echo "== two makers' GPUs, in the order of the images"
ln -s "$fakes"/libcuda.so* .
export FAKE_CUDA_DEVICES=2 KFD_SVM=0
link_for_amd amd-first llvm-cases.o "$sources/cuda-image.c"
link_for_amd cuda-first llvm-cases.o "$sources/cuda-image.c" -DCUDA_FIRST
numbered ./amd-first xxcc 01
numbered ./cuda-first ccxx 01
export PINALLOC_PLUGINS=cuda,hsa
expect "" under --omp ./amd-first direct_on_every_device
expect "" under --omp ./amd-first host_address
expect "" under --omp ./cuda-first direct_copies
