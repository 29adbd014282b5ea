#!/usr/bin/env bash
# selftest-rocm.sh - `pinalloc selftest` on the real ROCr, and with TEST_ROCM on that folder's ROCr
# and HIP, over the stand-in for the kernel driver.
# shellcheck source=selftest-lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/selftest-lib.sh"

kfd=$build/testsuite/fakes/kfd/.libs/libkfd.so
[[ -e $kfd ]] || skip "the stand-in for AMD's kernel driver was not built"
[[ -z ${TEST_ROCM-} ]] || LD_LIBRARY_PATH+=:$TEST_ROCM
# A sanitizer's runtime has to come first.
preload="$(ldd "$pinalloc" | awk '$1 ~ /^lib[at]san/ { print $3 }') $kfd"

on_rocm()
{
	env LD_PRELOAD="$preload" PINALLOC_PLUGINS=hsa "$@"
}

ends 0 on_rocm "${selftest[@]}" start
[[ $output != *"libhsa-runtime64.so.1: cannot open"* ]] || skip "there is no HSA runtime"

echo "== hsa"
ends 0 on_rocm "${selftest[@]}"
checks=(blocks to-device from-device other-device hold register segment fork reset)
pinned=({register,driver}/pinned)
if [[ -n ${TEST_ROCM-} && ${KFD_SVM-} == 1 ]]; then
	matches '^skip +hsa +register +pinned +this runtime does not report its locks'
	# Whether the method driver locks too is the plugin's affair.
	mapfile -t pinned < <(awk '$1 $2 $4 == "passhsapinned" { print $3 "/" $4 }' <<<"$output")
fi
ended pass hsa -/start "${pinned[@]}" "${checks[@]/#/register/}" "${checks[@]/#/driver/}"
ends 0 on_rocm KFD_ABSENT=1 "${selftest[@]}" start
ended skip hsa -/start

echo "== copies that move nothing"
ends 1 on_rocm HSA_ENABLE_SDMA=0 KFD_DROP_BLITS=1 "${selftest[@]}" blocks to-device from-device
ended FAIL hsa {register,driver}/{to-device,from-device}

echo "== beside CUDA"
mkdir cuda
ln -s "$fakes/libcuda.so.1" cuda
ends 0 on_rocm LD_LIBRARY_PATH="$work/cuda:$LD_LIBRARY_PATH" PINALLOC_PLUGINS=cuda,hsa \
	"${selftest[@]}" together register-hsa-memory hsa-locks-cuda-memory
ended pass all -/together
matches '^register-hsa-memory +accepted ' '^hsa-locks-cuda-memory +accepted '
ends 0 on_rocm LD_LIBRARY_PATH="$work/cuda:$LD_LIBRARY_PATH" PINALLOC_PLUGINS=cuda,hsa \
	FAKE_CUDA_ATTRIBUTE_99=0 "${selftest[@]}" register-hsa-memory
matches '^register-hsa-memory +refused '

echo "== hip"
if [[ -z ${TEST_ROCM-} || ! -e $build/plugins/.libs/pinalloc-hip.so ]]; then
	echo "skipped in part: hip needs its plugin, and a runtime in TEST_ROCM"
	exit
fi
ends 0 on_rocm PINALLOC_PLUGINS=hsa,hip "${selftest[@]}" "${checks[@]}" pinned capture together
checks+=(pinned capture)
ended pass hip -/start "${checks[@]/#/register/}" "${checks[@]/#/driver/}"
ended pass all -/together
ends 1 on_rocm PINALLOC_PLUGINS=hsa,hip HSA_ENABLE_SDMA=0 KFD_DROP_BLITS=1 "${selftest[@]}" pinned to-device
ended FAIL hip {register,driver}/to-device

echo "== hip with one GPU"
ends 0 on_rocm PINALLOC_PLUGINS=hsa,hip KFD_GPUS=1 "${selftest[@]}" blocks pinned hold reset together
if [[ ${KFD_SVM-} == 1 ]]; then
	ended pass hip -/start {register,driver}/{blocks,pinned,hold,reset}
else
	ended pass hip -/start {register,driver}/{blocks,hold,reset}
	ended skip hip {register,driver}/pinned
fi
