#!/usr/bin/env bash
# ucx.sh - UCX keeps its registration cache, and keeps it true, under each replacement.
#
# TEST_UCX is the prefix of UCX 1.22, and TEST_OLD_UCX that of one before 1.16.
# shellcheck source=../tool/lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
can_preload || exit 77
[[ -d ${TEST_UCX-} ]] || skip "TEST_UCX names no installation of UCX"
[[ $(uname -m) == x86_64 ]] || skip "UCX hooks other functions here"
run=(timeout 100 "$pinalloc" run)
export UCX_TLS=self UCX_HANDLE_ERRORS=none

"${cc[@]}" -O1 -fno-builtin -isystem "$TEST_UCX/include" "$source/testsuite/preload/programs/ucx-cache.c" \
	-L"$TEST_UCX/lib" -Wl,-rpath,"$TEST_UCX/lib" -lucs -lucm -o cache

# An entry also goes when a neighbour in one of its pages is freed, so a few look-ups may miss.
for mode in bistro reloc; do
	for options in "" "--min-size 1M" "--max 20M" --on-use "--on-use --min-size 64k"; do
		read -ra words <<<"$options"
		ends 0 env UCX_MEM_MMAP_HOOK_MODE=$mode UCX_MEM_LOG_LEVEL=diag UCX_LOG_LEVEL=fatal \
			PINALLOC_CACHE_MAX=4M "${run[@]}" "${words[@]}" ./cache
		matches '^(600|5[5-9].) of 600 hits, [1-9][0-9]* pages gone, 0 stale$'
		lacks "missing installed"
	done
done

if [[ -z ${TEST_LIBCUDA-} ]]; then
	echo "skipped in part: TEST_LIBCUDA names no real driver's library"
	exit
fi
# As root, that library would leave device files behind.
((EUID != 0)) || run=(setpriv --bounding-set -mknod --inh-caps -mknod "${run[@]}")

# hooks_cuda PREFIX MODE
hooks_cuda()
{
	ends 0 env LD_LIBRARY_PATH="$(dirname "$TEST_LIBCUDA"):$LD_LIBRARY_PATH" UCX_MEM_MMAP_HOOK_MODE="$2" \
		UCX_LOG_LEVEL=diag UCX_MEM_LOG_LEVEL=info "${run[@]}" --on-use "$1/bin/ucx_info" -p -u t
	expect "cuda memory hooks mode bistro: installed"
	lacks "registration cache"
	lacks "failed to"
	is_quiet
}

hooks_cuda "$TEST_UCX" bistro
hooks_cuda "$TEST_UCX" reloc
# That release hangs in the other mode, also without us.
[[ -z ${TEST_OLD_UCX-} ]] || hooks_cuda "$TEST_OLD_UCX" bistro
