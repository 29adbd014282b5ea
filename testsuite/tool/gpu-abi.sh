#!/usr/bin/env bash
# gpu-abi.sh - hold the command's CUDA declarations against the toolkit's cuda.h.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"

for folder in "${CUDA_HOME:-/usr/local/cuda}/include" /usr/local/cuda-*/include /usr/include; do
	if grep -qs cuGreenCtxCreate "$folder/cuda.h"; then
		run "${cc[@]}" -fsyntax-only -I"$folder" -I"$source/src" "$source/testsuite/tool/gpu-abi.c"
		exit
	fi
done
skip "there is no cuda.h of CUDA 12.4 or later; set CUDA_HOME"
