#!/usr/bin/env bash
# stats.sh - the summary that PINALLOC_STATS prints at exit.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
need_memlock
mib=1048576

# summary COMMAND... - leaves stderr in $output.
summary()
{
	PINALLOC_STATS=1 ends 0 "$@"
	[[ $output != *pinalloc* ]] || fail "the summary went to stdout"
	output=$errors
	! grep -qv '^pinalloc: ' <<<"$output" || fail "a line lacks the prefix"
}

ends 0 "$subject" alloc $mib
is_quiet
PINALLOC_STATS=off ends 0 "$subject" alloc $mib
is_quiet

echo "== bytes"
summary "$subject" alloc $mib alloc $((mib / 2)) hold free
# Under a memory checker, each block has a page of red zone.
matches 'live 1 MiB,' "held (512|$((512 + $(getconf PAGESIZE) / 1024))) KiB,"
matches 'driver calls: 0 ' 'kernel calls: [1-9]' 'memlock 0, budget 0'
summary "$subject" alloc $((2 * mib)) free
matches 'live 0 B,' 'idle 2(\.[0-9]+)? MiB,'
summary "$subject" alloc $((2 * mib)) free trim
matches 'idle 0 B,' 'pinned 0 B,' 'peak 2(\.[0-9]+)? MiB,'

echo "== driver calls"
summary with_fakes FAKE_CUDA_LOG=calls "$subject" alloc $mib alloc $((20 * mib)) free trim
matches "driver calls: $(wc -l <calls) in [0-9.]+ ms"

echo "== downgrades, each under its cause"
summary env PINALLOC_MAX=512k "$subject" fallback $mib fallback $mib
matches 'memlock 0, budget 2, pool_size 0, driver 0,'
summary with_fakes FAKE_CUDA_FAIL=cuMemHostRegister_v2:1+ PINALLOC_METHOD=register \
	"$subject" fallback $mib
matches 'memlock 0, budget 0, pool_size 0, driver 1,'
if can_limit_memlock; then
	summary with_memlock 65536 "$subject" fallback $mib
	matches 'memlock 1, budget 0,' 'pinned 0 B,'
fi

echo "== awkward programs"
summary "$subject" alloc $mib close
matches 'live 1 MiB,'
summary env PINALLOC_QUIET=1 "$subject" alloc $mib
matches 'live 1 MiB,'
summary "$subject" fork 2 alloc $mib alloc $((2 * mib))
matches 'live 1 MiB,' 'live 2 MiB,'
[[ $(grep -o 'process [0-9]*' <<<"$output" | sort -u | wc -l) == 2 ]] ||
	fail "the two summaries do not name their processes"
if can_preload; then
	summary env LD_PRELOAD="$build/.libs/libpinalloc-preload.so" "$plain" $((2 * mib))
	matches 'peak 2(\.[0-9]+)? MiB,'
	[[ $(grep -c 'summary of plain' <<<"$output") == 1 ]] || fail "there is not one summary"
fi
