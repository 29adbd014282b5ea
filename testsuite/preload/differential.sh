#!/usr/bin/env bash
# differential.sh - a random program must observe the same with glibc's malloc and with ours, also in
# a sandbox that refuses any one of our system calls.  SEEDS and STEPS make it longer.
# shellcheck source=../tool/lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
can_preload || exit 77
with_memlock $((8 << 20)) true || skip "this needs a memlock limit of 8 MiB"
observer=$build/testsuite/preload/observer
preload=LD_PRELOAD=$build/.libs/libpinalloc-preload.so

# agrees COMMAND... - it prints what the file `expected' has.
agrees()
{
	timeout 60 "$@" >observed 2>errors || fail "$* ended with status $?: $(tail -n 3 errors)"
	diff expected observed | head -n 10 || fail "$* observed something else"
}

limited=(prlimit --memlock=$((8 << 20)))
((EUID != 0)) || limited+=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)

for ((seed = 1; seed <= ${SEEDS:-6}; seed++)); do
	arguments=("$observer" "$seed" "${STEPS:-300}")
	"${limited[@]}" "${arguments[@]}" >expected
	cat expected >>all
	agrees env "$preload" "${arguments[@]}"
	agrees "${limited[@]}" env "$preload" "${arguments[@]}"
	agrees "${limited[@]}" env "$preload" PINALLOC_STATS=1 PINALLOC_TRACE="$work/trace" "${arguments[@]}"
done
output=$(<all) matches '^mlockall: 0$' '^child: 0$' '^mlock: 0$' 'advice 4, madvise: -22$' '^mprotect: 0$' '^dup2: 100$'

"$observer" 1 0 0 1 >/dev/null || [[ $? != 77 ]] || skip "the rest needs seccomp filters"
# shellcheck disable=SC2016 # Those are Markdown's quotes.
calls=$(sed -n '/^## Sandboxes/,/^## /s/^| \(`.*\) |.*|$/\1/p' "$source/docs/preload.md" | tr -d '`,')
[[ $calls == *mlock* ]] || fail "the manual has no list of system calls"
for call in $calls; do
	number=$(echo "SYS_$call" | "${cc[@]}" -E -P -include sys/syscall.h - | tail -n 1)
	# Without futex, glibc's own threads abort whenever they happen to meet.
	[[ $number != SYS_* && $call != futex ]] || continue
	for error in 1 38; do
		arguments=("$observer" "$number" 40 "$number" "$error")
		# Some are calls that glibc's own threads cannot do without.
		timeout 5 "${arguments[@]}" >expected 2>/dev/null || continue
		agrees "${limited[@]}" env "$preload" PINALLOC_STATS=1 PINALLOC_TRACE="$work/trace" "${arguments[@]}"
		echo "$call may fail with error $error"
	done
done
